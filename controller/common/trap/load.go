package trap

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"kipper/controller/common/config"
	"kipper/patches"
)

const maxFiles = 5000

var (
	fileName = regexp.MustCompile(`^([A-Za-z0-9][\w.-]{0,63})\.(?i:toml)$`)
	// What editors, packages and people leave beside such files.
	passedOver = regexp.MustCompile(`(?i)^[.#]|^readme|~$|\.(md|bak|old|orig|save|swp|disabled|dpkg-\w+)$`)
)

func read(folder fs.FS, name string) (*Trap, error) {
	parts := fileName.FindStringSubmatch(name)
	if parts == nil {
		return nil, errors.New("a trap's name is up to 64 letters, digits, dots, dashes and underscores, and then .toml")
	}
	if _, isTaken := patches.Find(strings.ToUpper(parts[1])); isTaken {
		return nil, errors.New("a honey-patch has that id")
	}
	if info, err := fs.Stat(folder, name); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a plain file")
	}
	file, err := folder.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := config.ReadText(file)
	if err != nil {
		return nil, err
	}
	trap := &Trap{ID: parts[1]}
	if err := config.Decode(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), trap); err != nil {
		return nil, err
	}
	return trap, trap.prepare()
}

// readAll goes on past a bad file. Its errors name each by the path given.
func readAll(folder fs.FS, path string) (traps []*Trap, problems []error) {
	files, err := fs.ReadDir(folder, ".")
	if err != nil {
		return nil, []error{fmt.Errorf("traps.folder, %s: %w", path, errors.Unwrap(err))}
	}
	files = slices.DeleteFunc(files, func(file fs.DirEntry) bool { return passedOver.MatchString(file.Name()) })
	if len(files) > maxFiles {
		return nil, []error{fmt.Errorf("traps.folder, %s: it has over 5,000 files", path)}
	}
	traps, problems = make([]*Trap, len(files)), make([]error, len(files))
	var reading errgroup.Group
	reading.SetLimit(4)
	for i, file := range files {
		reading.Go(func() error {
			if trap, err := read(folder, file.Name()); err != nil {
				problems[i] = fmt.Errorf("%s: %w", filepath.Join(path, file.Name()), err)
			} else {
				traps[i] = trap
			}
			return nil
		})
	}
	_ = reading.Wait()
	return slices.DeleteFunc(traps, func(trap *Trap) bool { return trap == nil }), slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

// Shipped are the traps that come with Kipper.
var Shipped = sync.OnceValue(func() []*Trap {
	traps, problems := readAll(patches.Traps, "patches/traps")
	if len(problems) > 0 {
		panic(fmt.Sprint("built with a bad trap: ", errors.Join(problems...)))
	}
	return traps
})

// Load returns the admin's own traps, and then those shipped ones that none of them replaces. A file
// with a problem is left out.
func Load(settings config.Traps) (traps []*Trap, problems []error) {
	if _, err := os.Stat(settings.Folder); settings.Folder != config.DefaultTrapsFolder || err == nil {
		traps, problems = readAll(os.DirFS(settings.Folder), settings.Folder)
	}
	seen := map[string]bool{}
	traps = slices.DeleteFunc(append(traps, Shipped()...), func(trap *Trap) (isReplaced bool) {
		isReplaced, seen[trap.ID] = seen[trap.ID], true
		return isReplaced
	})
	known := Applications(traps)
	for _, name := range settings.Applications {
		if !slices.Contains(known, name) {
			problems = append(problems, fmt.Errorf("traps.applications names %q; choose from: %s", name, strings.Join(known, ", ")))
		}
	}
	return traps, problems
}
