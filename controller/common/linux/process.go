package linux

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a process held by a pidfd. What is read through its Path is its own if it is still
// Alive afterwards, since its number cannot have been reused. Goroutines may share it, but only
// one at a time may Wait.
type Process struct {
	PID  int
	File *os.File
}

// OpenProcess takes hold of a process.
func OpenProcess(pid int) (*Process, error) {
	pidfd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("process %d: %w", pid, err)
	}
	return &Process{PID: pid, File: os.NewFile(uintptr(pidfd), "pidfd")}, nil
}

// Close lets go of it.
func (p *Process) Close() { p.File.Close() }

// Path names one of its entries in /proc.
func (p *Process) Path(entry string) string {
	return "/proc/" + strconv.Itoa(p.PID) + "/" + entry
}

func ended(pidfd int) bool {
	watched := []unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}
	for {
		if ready, err := unix.Poll(watched, 0); err != unix.EINTR {
			return ready != 0
		}
	}
}

// Alive reports whether it has not yet ended.
func (p *Process) Alive() (alive bool) {
	_ = Control(p.File, func(pidfd int) error {
		alive = !ended(pidfd)
		return nil
	})
	return alive
}

// Kill ends it, if it has not ended.
func (p *Process) Kill() {
	_ = Control(p.File, func(pidfd int) error {
		return unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0)
	})
}

// Wait reports whether it ended before the deadline. A zero deadline waits until Close.
func (p *Process) Wait(deadline time.Time) bool {
	raw, err := p.File.SyscallConn()
	return err == nil && p.File.SetReadDeadline(deadline) == nil &&
		raw.Read(func(pidfd uintptr) bool { return ended(int(pidfd)) }) == nil
}

// Status is /proc/PID/status, each line split into words.
type Status map[string][]string

// Status reads its status.
func (p *Process) Status() (Status, error) {
	text, err := os.ReadFile(p.Path("status"))
	if err != nil {
		return nil, err
	}
	status := Status{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(line, ":")
		status[name] = strings.Fields(value)
	}
	return status, nil
}

// Number returns the one decimal number that all words of a line agree on, or -1.
func (s Status) Number(name string) int {
	number := -1
	for i, word := range s[name] {
		value, err := strconv.Atoi(word)
		if err != nil || (i > 0 && value != number) {
			return -1
		}
		number = value
	}
	return number
}

// InnerPID returns the id that the process has in its own pid namespace, or -1.
func (s Status) InnerPID() int {
	ids := s["NSpid"]
	return Status{"NSpid": ids[max(0, len(ids)-1):]}.Number("NSpid")
}

// Lineage is how a process came to be.
type Lineage struct {
	Parent int
	// ForkedOnly means that it has run no program since its parent forked it.
	ForkedOnly bool
	Started    time.Time
}

// Lineage reads its lineage.
func (p *Process) Lineage() (Lineage, error) {
	const forkNoExec, ticksPerSecond = 0x40, 100
	text, err := os.ReadFile(p.Path("stat"))
	if err != nil {
		return Lineage{}, err
	}
	// The name before these fields is the process's to choose, brackets and spaces included.
	fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	if len(fields) < 20 {
		return Lineage{}, fmt.Errorf("%s is too short", p.Path("stat"))
	}
	parent, parentErr := strconv.Atoi(fields[1])
	flags, flagsErr := strconv.ParseUint(fields[6], 10, 64)
	ticks, ticksErr := strconv.ParseInt(fields[19], 10, 64)
	if err := errors.Join(parentErr, flagsErr, ticksErr); err != nil {
		return Lineage{}, err
	}
	var uptime unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime); err != nil {
		return Lineage{}, err
	}
	age := time.Duration(uptime.Nano()) - time.Duration(ticks)*(time.Second/ticksPerSecond)
	return Lineage{parent, flags&forkNoExec != 0, time.Now().Add(-age)}, nil
}

// Children lists the processes that one has forked or adopted, oldest first.
func Children(parent int) (pids []int) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(children)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
	}
	return pids
}

// Namespaces opens its namespaces of the given kinds, such as "net".
func (p *Process) Namespaces(kinds ...string) ([]*os.File, error) {
	var files []*os.File
	for _, kind := range kinds {
		file, err := os.Open(p.Path("ns/" + kind))
		if err != nil {
			CloseAll(files...)
			return nil, err
		}
		files = append(files, file)
	}
	if !p.Alive() {
		CloseAll(files...)
		return nil, fmt.Errorf("process %d has ended", p.PID)
	}
	return files, nil
}

// NamespaceIDs returns a text that is equal for processes that share those namespaces.
func (p *Process) NamespaceIDs(kinds ...string) (string, error) {
	ids := make([]string, len(kinds))
	for i, kind := range kinds {
		var err error
		if ids[i], err = os.Readlink(p.Path("ns/" + kind)); err != nil {
			return "", err
		}
	}
	return strings.Join(ids, " "), nil
}

// OpenPeer takes hold of the process that connected.
func OpenPeer(conn *net.UnixConn) (*Process, error) {
	peer, err := Peer(conn)
	if err != nil {
		return nil, err
	}
	var pidfd int
	err = Control(conn, func(descriptor int) (err error) {
		pidfd, err = unix.GetsockoptInt(descriptor, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
		return err
	})
	// Kernels before 6.5 give only the number.
	if errors.Is(err, unix.ENOPROTOOPT) {
		return OpenProcess(int(peer.Pid))
	}
	if err != nil {
		return nil, fmt.Errorf("process %d: %w", peer.Pid, err)
	}
	_ = unix.SetNonblock(pidfd, true)
	return &Process{PID: int(peer.Pid), File: os.NewFile(uintptr(pidfd), "pidfd")}, nil
}

// OnlySocket returns the inode number of a parked process's one descriptor.
func (p *Process) OnlySocket() (string, error) {
	descriptors, err := os.ReadDir(p.Path("fd"))
	if err != nil {
		return "", err
	}
	if len(descriptors) == 1 {
		target, _ := os.Readlink(p.Path("fd/" + descriptors[0].Name()))
		if inode, isSocket := strings.CutPrefix(target, "socket:["); isSocket {
			return strings.TrimSuffix(inode, "]"), nil
		}
	}
	return "", fmt.Errorf("process %d holds other descriptors than the socket that it is parked on", p.PID)
}
