package monitor

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// socket is a listener on a path, which it can take again if the file is deleted.
type socket struct {
	network, path string
	mode          fs.FileMode

	mutex    sync.Mutex // guards the rest
	listener *net.UnixListener
	file     fs.FileInfo
	closed   bool
}

// listen takes over the socket of a controller that has died, but not of one that is running.
func listen(network, path string, mode fs.FileMode) (*socket, error) {
	if linux.StaysTrue(predecessorWait, func() bool {
		conn, err := net.Dial(network, path)
		return err == nil && conn.Close() == nil
	}) {
		return nil, fmt.Errorf("another controller is listening on %s", path)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		os.Remove(path)
	}
	s := &socket{network: network, path: path, mode: mode}
	return s, s.bind()
}

func (s *socket) bind() error {
	// A private socket's folder is the state's, which must come back private too.
	folderMode := fs.FileMode(0o755)
	if s.mode == 0o600 {
		folderMode = 0o700
	}
	if err := os.MkdirAll(filepath.Dir(s.path), folderMode); err != nil {
		return err
	}
	listener, err := net.ListenUnix(s.network, &net.UnixAddr{Name: s.path})
	if err != nil {
		return err
	}
	file, err := os.Lstat(s.path)
	if err == nil {
		err = os.Chmod(s.path, s.mode)
	}
	if err != nil {
		listener.Close()
		return err
	}
	// By the time that this listener is closed, the path may be its successor's.
	listener.SetUnlinkOnClose(false)
	if s.listener != nil {
		s.listener.Close()
	}
	s.listener, s.file = listener, file
	return nil
}

func (s *socket) isInPlace() bool {
	file, err := os.Lstat(s.path)
	return err == nil && os.SameFile(file, s.file)
}

// mend listens again if the file has gone. It removes nothing that has taken its place.
func (s *socket) mend() (mended bool, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed || s.isInPlace() {
		return false, nil
	}
	return true, s.bind()
}

func (s *socket) current() *net.UnixListener {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.listener
}

// Accept goes on waiting across a mend.
func (s *socket) Accept() (*net.UnixConn, error) {
	for {
		listener := s.current()
		conn, err := listener.AcceptUnix()
		if !errors.Is(err, net.ErrClosed) || listener == s.current() {
			return conn, err
		}
	}
}

// Close removes the file too.
func (s *socket) Close() error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.closed && s.isInPlace() {
		os.Remove(s.path)
	}
	s.closed = true
	return s.listener.Close()
}

// reserveFor has the kernel refuse all but root and these users, until reopen.
func (s *socket) reserveFor(uids []int) error {
	// The layout and the tags are those of linux/posix_acl_xattr.h and linux/posix_acl.h.
	const version, owner, user, group, mask, others, readWrite = 2, 0x01, 0x02, 0x04, 0x10, 0x20, 6
	type entry struct {
		Tag, Permissions uint16
		ID               uint32
	}
	entries := []entry{{Tag: owner, Permissions: readWrite}}
	for _, uid := range slices.Compact(slices.Sorted(slices.Values(uids))) {
		entries = append(entries, entry{user, readWrite, uint32(uid)})
	}
	entries = append(entries, entry{Tag: group}, entry{Tag: mask, Permissions: readWrite}, entry{Tag: others})
	list, err := binary.Append(binary.LittleEndian.AppendUint32(nil, version), binary.LittleEndian, entries)
	if err != nil {
		return err
	}
	return unix.Lsetxattr(s.path, "system.posix_acl_access", list, 0)
}

func (s *socket) reopen() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.closed && s.isInPlace() {
		_ = os.Chmod(s.path, s.mode)
	}
}
