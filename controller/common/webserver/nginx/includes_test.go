package nginx

import (
	"os"
	"path/filepath"
	"testing"

	"kipper/controller/common/serverconf"
)

func TestADumpIsReusedOnlyWhileItNamesTheSameFiles(t *testing.T) {
	for _, each := range []struct {
		file, text string
		isReused   bool
	}{
		{"a.conf", "user edited;", true},
		{".hidden.conf", "user hidden;", true},
		{"b.conf", "user added;", false},
		{"a.conf", "include other;", false},
	} {
		dir := t.TempDir()
		write := func(name, text string) {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		write("main", "include *.conf;")
		write("a.conf", "user edited;")
		first, err := Kind.Parse(filepath.Join(dir, "main"), serverconf.Dump{Output: "# configuration file " + dir + "/a.conf:\n"})
		if err != nil {
			t.Fatal(err)
		}
		write("a.conf", "user other; user edited;")
		write(each.file, each.text)
		again := reread(first.Server, first.Includes)
		if (again != nil) != each.isReused || (again != nil && again.Statements.Last("user", "") != "edited") {
			t.Errorf("after %q in %s: got %v", each.text, each.file, again)
		}
	}
}
