// Package residence is where a server lives: on the host, or in an LXC container of its own.
package residence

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

	"kipper/controller/linux"
)

const lxcTimeout = 10 * time.Second

// Residence is a container's name or folder. The empty one is the host.
type Residence string

// known holds what is slow to find, as a worker waits only milliseconds for admission.
var known = struct {
	sync.Mutex
	inits    map[Residence]*linux.Process
	hostPIDs map[Residence]int
}{inits: map[Residence]*linux.Process{}, hostPIDs: map[Residence]int{}}

// open opens an entry in /proc of the container's init.
func (r Residence) open(entry string) (*os.File, error) {
	known.Lock()
	defer known.Unlock()
	init := known.inits[r]
	if init == nil || !init.Alive() {
		started, err := r.findInit()
		if err != nil {
			return nil, err
		}
		if init != nil {
			init.Close()
		}
		init, known.inits[r] = started, started
	}
	file, err := os.Open(init.Path(entry))
	if err == nil && !init.Alive() {
		file.Close()
		return nil, fmt.Errorf("the container %s has stopped", r)
	}
	return file, err
}

// lxc makes one of LXC's commands, for this container.
func (r Residence) lxc(ctx context.Context, program string, flags ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, append(flags, "--name", filepath.Base(string(r)))...)
	if filepath.IsAbs(string(r)) {
		command.Args = append(command.Args, "--lxcpath", filepath.Dir(filepath.Clean(string(r))))
	}
	return command
}

func (r Residence) findInit() (*linux.Process, error) {
	ctx, cancel := context.WithTimeout(context.Background(), lxcTimeout)
	defer cancel()
	output, _ := r.lxc(ctx, "lxc-info", "--no-humanize", "--pid").Output()
	pid, err := strconv.Atoi(strings.TrimSpace(string(output)))
	if err != nil {
		return nil, fmt.Errorf("the container %s is not running", r)
	}
	return linux.OpenProcess(pid)
}

// Within runs work where paths mean what they mean to the server.
func (r Residence) Within(work func() error) error {
	if r == "" {
		return work()
	}
	root, err := r.open("root")
	if err != nil {
		return err
	}
	defer root.Close()
	return linux.InRoot(root, work)
}

// Process opens the process that has this number there.
func (r Residence) Process(pid int) (*linux.Process, error) {
	if r == "" {
		return linux.OpenProcess(pid)
	}
	namespace, err := r.open("ns/pid")
	if err != nil {
		return nil, err
	}
	defer namespace.Close()
	wanted, err := namespace.Stat()
	if err != nil {
		return nil, err
	}

	known.Lock()
	defer known.Unlock()
	if process := openIf(known.hostPIDs[r], wanted, pid); process != nil {
		return process, nil
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		hostPID, _ := strconv.Atoi(entry.Name())
		if process := openIf(hostPID, wanted, pid); process != nil {
			known.hostPIDs[r] = hostPID
			return process, nil
		}
	}
	return nil, cmp.Or(err, fmt.Errorf("the container %s has no process %d", r, pid))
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
