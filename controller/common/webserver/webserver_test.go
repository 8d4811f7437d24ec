package webserver

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"kipper/patches"
)

// namesIn returns the string literals of a Go file that are a server's name.
func namesIn(source []byte) (found []string) {
	var tokens scanner.Scanner
	tokens.Init(token.NewFileSet().AddFile("", -1, len(source)), source, nil, 0)
	for _, kind, literal := tokens.Scan(); kind != token.EOF; _, kind, literal = tokens.Scan() {
		if text, _ := strconv.Unquote(literal); kind == token.STRING && slices.Contains(Names(), text) {
			found = append(found, text)
		}
	}
	return found
}

func TestOnlyAServersOwnPackageSpellsItsName(t *testing.T) {
	const top = "../../../"
	var atHome []string
	visit := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := os.ReadFile(path)
		for _, name := range namesIn(source) {
			if filepath.Dir(path) == top+"controller/common/webserver/"+name {
				atHome = append(atHome, name)
			} else {
				t.Errorf("%s has %q; give serverconf.Kind a field for what differs", path, name)
			}
		}
		return err
	}
	for _, folder := range []string{"controller", "decoy-images", "patches", "redaction"} {
		if err := filepath.WalkDir(top+folder, visit); err != nil {
			t.Fatal(err)
		}
	}
	// The positive control: the same search finds each name where it belongs.
	for _, name := range Names() {
		if !slices.Contains(atHome, name) {
			t.Errorf("the search misses %q in its own package", name)
		}
	}
}

func TestEachServerIsWhollyDescribed(t *testing.T) {
	if names := slices.Sorted(slices.Values(Names())); !slices.Equal(names, patches.Servers) {
		t.Errorf("%q are described, and %q have honey-patches", names, patches.Servers)
	}
	for _, kind := range All {
		if kind.DumpCommand == nil || kind.AddStatements == nil || kind.AddSites == nil || kind.Literals.InStatement == nil ||
			kind.Literals.WithPatterns == nil || kind.Setup.ClientFrom == nil || kind.Setup.KernelTLS == nil || kind.Tree.HandlesRequests == nil {
			t.Errorf("%s lacks a function or a pattern", kind.Name)
		}
		if patch, _ := patches.Find(kind.Demo.Headline); patch.Server != kind.Name || !kind.Versions.MatchString(kind.ExampleVersion) {
			t.Errorf("%s has another server's headline or version", kind.Name)
		}
	}
}
