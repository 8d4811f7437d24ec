// Package patchnew makes a honey-patch from an upstream fix that adds a test which logs and rejects.
package patchnew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/paths"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
)

const (
	timeLimit = 5 * time.Minute
	maxFiles  = 100
)

var (
	cve         = regexp.MustCompile(`(?i)CVE-\d{4}-\d{4,7}`)
	changedFile = regexp.MustCompile(`(?m)^--- .*\n\+\+\+ ([^\t\n]+)`)
)

// Options are those of `kipper patches new`. Only From is required.
type Options struct{ From, ID, Server, Source, Output string }

// Made is a new folder.
type Made struct {
	ID     string `json:"id"`
	Server string `json:"server"`
	Folder string `json:"folder"`
	Hooks  []Hook `json:"hooks"`
}

// Hook is a test of the fix's that now asks for a decoy.
type Hook struct {
	File     string `json:"file"`
	Line     int    `json:"line"`
	Function string `json:"function"`
}

// Make writes the folder, or says why the fix cannot be converted.
func Make(ctx context.Context, options Options) (made Made, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, errors.New("the conversion took over 5 minutes"))
	defer cancel()
	content, err := serverconf.ReadFile(options.From)
	if err != nil {
		return made, err
	}
	diff := strings.ReplaceAll(strings.TrimPrefix(string(content), "\ufeff"), "\r\n", "\n")
	var files []string
	for _, match := range changedFile.FindAllStringSubmatch(diff, -1) {
		files = append(files, strings.TrimSpace(match[1]))
	}
	if len(files) == 0 || len(files) > maxFiles {
		return made, fmt.Errorf("%s is not a unified diff of 1 to %d files", options.From, maxFiles)
	}
	made.ID = strings.ToUpper(cmp.Or(options.ID, cve.FindString(filepath.Base(options.From)), cve.FindString(diff)))
	if options.ID != "" && cve.FindString(made.ID) != made.ID {
		return made, fmt.Errorf("--id is %q; it must be like CVE-2021-41773", options.ID)
	}
	made.ID = cmp.Or(made.ID, unnamed)
	source, err := findSource(options, files)
	if err != nil {
		return made, err
	}
	made.Server = source.server.Name

	scratch, err := os.MkdirTemp("", "kipper-patch-")
	if err != nil {
		return made, err
	}
	defer os.RemoveAll(scratch)
	work := &workspace{ctx: ctx, dir: scratch, source: source}
	if err := work.makeStates(diff); err != nil {
		return made, err
	}
	if made.Hooks, err = work.addHooks(made.ID); err != nil {
		return made, fmt.Errorf("cannot convert %s: %w\nhint: docs/writing-a-honey-patch.md says what to do with other shapes", options.From, err)
	}
	patch, err := work.honeyPatch()
	if err != nil {
		return made, err
	}
	made.Folder = cmp.Or(options.Output, filepath.Join("patches", made.Server, made.ID))
	return made, writeFolder(made, patch)
}

// unnamed stands for the number of a flaw that has none yet.
const unnamed = "CVE-0000-0000"

// source is a server's unpacked source, and the diff's C files in it.
type source struct {
	server *serverconf.Kind
	dir    string
	files  []string
	// strip is how many leading folders of the diff's paths are not the source's.
	strip int
}

func findSource(options Options, names []string) (source, error) {
	if _, err := webserver.Named(options.Server); options.Server != "" && err != nil {
		return source{}, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".c") && !strings.HasSuffix(name, ".h") })
	if len(names) == 0 {
		return source{}, fmt.Errorf("cannot convert %s: it changes no C file", options.From)
	}
	problem := errors.New("no server's source is there\nhint: run `sudo make` in a checkout, or name an unpacked source with --source")
	for _, server := range webserver.All {
		dir := cmp.Or(options.Source, paths.Lib("kipper/sources/"+server.Name))
		if _, err := os.Stat(filepath.Join(dir, server.Tree.Landmark)); err != nil || cmp.Or(options.Server, server.Name) != server.Name {
			continue
		}
		problem = fmt.Errorf("cannot convert %s: the server's source has no %s", options.From, names[0])
		for strip := range 5 {
			found := source{server: server, dir: dir, strip: strip}
			for _, name := range names {
				parts := strings.Split(name, "/")
				name = strings.Join(parts[min(strip, len(parts)):], "/")
				info, err := os.Stat(filepath.Join(dir, name))
				if err == nil && info.Mode().IsRegular() && filepath.IsLocal(name) && !slices.Contains(found.files, name) {
					found.files = append(found.files, name)
				}
			}
			if len(found.files) > 0 {
				return found, nil
			}
		}
	}
	return source{}, problem
}

const manifest = `# REVIEW every value, then remove this line. docs/writing-a-honey-patch.md explains each key.
summary = "REVIEW: what the flaw let an attacker do"
affected = "any"
needs = "REVIEW: the configuration that reaches %s"
trigger = "REVIEW: what only an attacker sends"
honey = "REVIEW: the false data that the decoy needs"
emulated = false

# [[probe]]
# request = "GET /path"
# fixed = { status = 400 }
# unfixed = { status = 200, holds = "text" }

# [[look_alike]]
# request = "GET /harmless"
# fixed = { status = 400 }
`

func writeFolder(made Made, patch string) error {
	if entries, _ := os.ReadDir(made.Folder); len(entries) > 0 {
		return fmt.Errorf("%s already exists, and is left as it is\nhint: name another folder with --output", made.Folder)
	}
	heading := made.ID + ": REVIEW: say in one line what the flaw did.\n\n"
	if err := os.MkdirAll(made.Folder, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(made.Folder, "honey.patch"), []byte(heading+patch), 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(made.Folder, "manifest.toml"), fmt.Appendf(nil, manifest, made.Hooks[0].Function), 0o644)
}
