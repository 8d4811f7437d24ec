package secrets

import (
	"path/filepath"
	"syscall"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/serverhost"
)

// stamp changes whenever a file does. That of a missing file is zero.
type stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

func stampOf(path string) stamp {
	var facts syscall.Stat_t
	if syscall.Stat(path, &facts) != nil {
		return stamp{}
	}
	return stamp{facts.Ino, facts.Size, facts.Ctim}
}

// stamps are those of the files that one reading took in, by where each lies.
type stamps map[serverhost.Host]map[string]stamp

// stampsOf covers the files' folders too, so that a new include shows.
func (f *Finder) stampsOf(configuration *serverconf.Config) *stamps {
	home := f.home()
	all := stamps{"": {}, home: {}}
	for _, path := range f.listed.Files {
		all[""][path] = stampOf(path)
	}
	if home.Within(func() error {
		// lighttpd's dump does not say which files it came from, so Debian's usual ones stand for them.
		usual, _ := filepath.Glob(filepath.Join(filepath.Dir(configuration.Files[0]), "conf-enabled", "*"))
		for _, path := range append(usual, configuration.Files...) {
			folder := filepath.Dir(path)
			all[home][path], all[home][folder] = stampOf(path), stampOf(folder)
		}
		return nil
	}) != nil {
		return nil
	}
	return &all
}

// LooksUnchanged reports whether the last reading succeeded, and its files seem as they were. It is far
// quicker than a reading, and foretells only that the next will succeed: it never stands in for one.
func (f *Finder) LooksUnchanged() bool {
	last := f.lastGood.Load()
	if last == nil {
		return false
	}
	same := true
	for home, files := range *last {
		err := home.Within(func() error {
			for path, was := range files {
				same = same && stampOf(path) == was
			}
			return nil
		})
		same = same && err == nil
	}
	return same
}
