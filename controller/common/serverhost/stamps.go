package serverhost

import "syscall"

// Stamp changes whenever a file does. That of a missing file is zero.
type Stamp struct {
	Device, Inode uint64
	Size          int64
	Changed       syscall.Timespec
}

// StampOf looks at a file as the calling thread sees it.
func StampOf(path string) Stamp {
	var facts syscall.Stat_t
	if syscall.Stat(path, &facts) != nil {
		return Stamp{}
	}
	return Stamp{facts.Dev, facts.Ino, facts.Size, facts.Ctim}
}

// Stamps are those of some files, by where each lies.
type Stamps map[Host]map[string]Stamp

// Hold reports whether there are any, and all the files are as they were.
func (s Stamps) Hold() bool {
	same := len(s) > 0
	for host, files := range s {
		err := host.Within(func() error {
			for path, was := range files {
				same = same && StampOf(path) == was
			}
			return nil
		})
		same = same && err == nil
	}
	return same
}
