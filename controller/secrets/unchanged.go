package secrets

import (
	"path/filepath"
	"syscall"

	"kipper/controller/residence"
	"kipper/controller/serverconf"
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

// stamps are those of the files that one scan read, by where each lies.
type stamps map[residence.Residence]map[string]stamp

// stampsOf covers the statements' folders too, so that a new include shows.
func (f *Finder) stampsOf(statements []serverconf.Statement) *stamps {
	home := residence.Residence(f.server.Container)
	all := stamps{"": {}, home: {}}
	for _, path := range f.listed.Files {
		all[""][path] = stampOf(path)
	}
	if home.Within(func() error {
		for _, statement := range statements {
			if _, known := all[home][statement.File]; !known {
				folder := filepath.Dir(statement.File)
				all[home][statement.File], all[home][folder] = stampOf(statement.File), stampOf(folder)
			}
		}
		return nil
	}) != nil {
		return nil
	}
	return &all
}

// LooksUnchanged reports whether the last scan succeeded, and its files seem as they were. It is far
// quicker than a scan, and foretells only that the next will succeed: it never stands in for one.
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
