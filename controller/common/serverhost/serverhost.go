// Package serverhost is where a server lives: on the host, or in an LXC container of its own.
package serverhost

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"kipper/controller/common/linux"
)

const lxcTimeout = 10 * time.Second

// Host is a container's name or folder. The empty one is the host.
type Host string

// known holds each container's init, which is slow to find.
var known = struct {
	sync.Mutex
	inits map[Host]*linux.Process
}{inits: map[Host]*linux.Process{}}

// Open opens an entry in /proc of the container's init.
func (h Host) Open(entry string) (*os.File, error) {
	known.Lock()
	defer known.Unlock()
	init := known.inits[h]
	if init == nil || !init.Alive() {
		started, err := h.findInit()
		if err != nil {
			return nil, err
		}
		if init != nil {
			init.Close()
		}
		init, known.inits[h] = started, started
	}
	file, err := os.Open(init.Path(entry))
	if err == nil && !init.Alive() {
		file.Close()
		return nil, fmt.Errorf("the container %s has stopped", h)
	}
	return file, err
}

// LXC makes one of LXC's commands, for this container.
func (h Host) LXC(ctx context.Context, program string, flags ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, append(flags, "--name", filepath.Base(string(h)))...)
	if filepath.IsAbs(string(h)) {
		command.Args = append(command.Args, "--lxcpath", filepath.Dir(filepath.Clean(string(h))))
	}
	return command
}

func (h Host) findInit() (*linux.Process, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lxcTimeout)
	defer cancel()
	output, _ := h.LXC(ctx, "lxc-info", "--no-humanize", "--pid").Output()
	pid, err := strconv.Atoi(strings.TrimSpace(string(output)))
	if err != nil {
		return nil, fmt.Errorf("the container %s is not running", h)
	}
	return linux.OpenProcess(pid)
}

// Within runs work where paths mean what they mean to the server.
func (h Host) Within(work func() error) error {
	if h == "" {
		return work()
	}
	root, err := h.Open("root")
	if err != nil {
		return err
	}
	defer root.Close()
	return linux.InRoot(root, work)
}

// Process opens the process that has this number there.
func (h Host) Process(pid int) (*linux.Process, error) {
	if h == "" {
		return linux.OpenProcess(pid)
	}
	namespace, err := h.Open("ns/pid")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	wanted, err := namespace.Stat()
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		hostPID, _ := strconv.Atoi(entry.Name())
		if process := openIf(hostPID, wanted, pid); process != nil {
			return process, nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("the container %s has no process %d", h, pid))
}

// openIf opens a process of the host's, if it has the inner number in the namespace.
func openIf(hostPID int, namespace os.FileInfo, innerPID int) *linux.Process {
	process, err := linux.OpenProcess(hostPID)
	if err != nil {
		return nil
	}
	if own, _ := os.Stat(process.Path("ns/pid")); os.SameFile(own, namespace) {
		status, _ := process.Status()
		if innerPID >= 0 && status.InnerPID() == innerPID && process.Alive() {
			return process
		}
	}
	process.Close()
	return nil
}
