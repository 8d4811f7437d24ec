package linux

import (
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Tmpfs makes a tmpfs that is mounted nowhere. Only the returned directory leads to it, so it
// goes when that is closed, however its holder ends.
func Tmpfs(name string, maxBytes int64, mode os.FileMode) (*os.File, error) {
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a tmpfs: %w", err)
	}
	defer unix.Close(context)
	// Kernels before 6.4 lack this option.
	_ = unix.FsconfigSetFlag(context, "noswap")
	for option, value := range map[string]string{"size": fmt.Sprint(maxBytes), "mode": fmt.Sprintf("%o", mode)} {
		if err := unix.FsconfigSetString(context, option, value); err != nil {
			return nil, fmt.Errorf("making a tmpfs: %w", err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, fmt.Errorf("making a tmpfs: %w", err)
	}
	mount, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NODEV|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return nil, fmt.Errorf("making a tmpfs: %w", err)
	}
	// The mount lives as long as this first descriptor, which serves as a path only.
	return os.NewFile(uintptr(mount), name), nil
}

// PathOf names an open file for calls that take only paths.
func PathOf(file *os.File) string {
	return "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
}

// Memfd makes an empty file in memory.
func Memfd(name string) (*os.File, error) {
	descriptor, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("making a file in memory: %w", err)
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

// Seal makes a file from Memfd read-only for good.
func Seal(file *os.File) error {
	_, err := unix.FcntlInt(file.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	return err
}

// FilePair returns both ends of a pair of Unix sockets, for other processes.
func FilePair(kind int) (one, other *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("making a socket pair: %w", err)
	}
	return os.NewFile(uintptr(pair[0]), "socket"), os.NewFile(uintptr(pair[1]), "socket"), nil
}

// SocketPair returns our end of a pair of Unix sockets, and the end for another process.
func SocketPair(kind int) (*net.UnixConn, *os.File, error) {
	own, theirs, err := FilePair(kind)
	if err != nil {
		return nil, nil, err
	}
	ours, err := Conn[*net.UnixConn](own)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// Conn turns a socket into a connection of the wanted type. It closes the file.
func Conn[T net.Conn](file *os.File) (T, error) {
	defer file.Close()
	var none T
	conn, err := net.FileConn(file)
	if err != nil {
		return none, err
	}
	typed, ok := conn.(T)
	if !ok {
		conn.Close()
		return none, fmt.Errorf("the socket is a %T, not a %T", conn, none)
	}
	return typed, nil
}

// CloseAll closes each file. Nil ones are skipped.
func CloseAll(files ...*os.File) {
	for _, file := range files {
		file.Close()
	}
}
