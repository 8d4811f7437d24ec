// Package stamp tells whether files have changed, without reading them.
package stamp

import "syscall"

// Stamp changes whenever a file does. That of a missing file is zero.
type Stamp struct {
	Device, Inode uint64
	Size          int64
	Changed       syscall.Timespec
}

// Of looks at a file as the calling thread sees it.
func Of(path string) Stamp {
	var facts syscall.Stat_t
	// A link that leads nowhere has its own.
	if syscall.Stat(path, &facts) != nil && syscall.Lstat(path, &facts) != nil {
		return Stamp{}
	}
	return Stamp{facts.Dev, facts.Ino, facts.Size, facts.Ctim}
}

// Set has the stamps of some files, by their paths.
type Set map[string]Stamp

// Holds reports whether all the files are as they were.
func (s Set) Holds() bool {
	for path, was := range s {
		if Of(path) != was {
			return false
		}
	}
	return true
}
