// Package worker decides, from what the kernel says, whether a caller is a worker of a configured
// server. Its uid proves nothing, since any script that the server runs has it too.
package worker

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"kipper/controller/common/linux"
)

// Worker is a process that has been identified. Close it.
type Worker struct {
	*linux.Process
	Server  *Server
	Started time.Time
}

// Identify accepts the master that a server's pid file names, and its direct forks.
func Identify(conn *net.UnixConn, servers []*Server) (*Worker, error) {
	process, err := linux.OpenPeer(conn)
	if err != nil {
		return nil, err
	}
	return identify(process, servers)
}

// identify takes over the process.
func identify(process *linux.Process, servers []*Server) (*Worker, error) {
	program := Executable(process)
	for _, server := range servers {
		if server.Executable != program {
			continue
		}
		worker := &Worker{Process: process, Server: server}
		if err := worker.check(); err != nil {
			process.Close()
			return nil, fmt.Errorf("process %d runs %s, but %w", process.PID, program, err)
		}
		return worker, nil
	}
	process.Close()
	return nil, fmt.Errorf("process %d runs %q, which is no configured server", process.PID, program)
}

// Executable is a process's program. It still gives the path after an upgrade has replaced the file.
func Executable(process *linux.Process) string {
	path, _ := os.Readlink(process.Path("exe"))
	return strings.TrimSuffix(path, " (deleted)")
}

func (w *Worker) check() error {
	lineage, err := w.Lineage()
	if err != nil {
		return err
	}
	w.Started = lineage.Started
	master, err := w.Server.masterPID()
	if err != nil {
		return err
	}
	if w.PID != master && (lineage.Parent != master || !lineage.ForkedOnly) {
		return fmt.Errorf("is not a worker of the master that %s names", w.Server.PIDFile)
	}
	return w.Server.CheckUser(w.Process)
}

// CheckUser fails unless the process runs as the server's user and group.
func (s *Server) CheckUser(process *linux.Process) error {
	status, err := process.Status()
	if err != nil {
		return err
	}
	if status.Number("Uid") != s.UID || status.Number("Gid") != s.GID {
		return fmt.Errorf("does not run as %s and that user's group", s.User)
	}
	if !process.Alive() {
		return errors.New("has ended")
	}
	return nil
}

// Child opens a process that this worker has forked, and that has run no other program.
func (w *Worker) Child(pid int) (*linux.Process, error) {
	child, err := linux.OpenProcess(pid)
	if err != nil {
		return nil, err
	}
	lineage, err := child.Lineage()
	if err == nil && (lineage.Parent != w.PID || !lineage.ForkedOnly || !w.Alive()) {
		err = errors.New("is not a fork of the worker that asked")
	}
	if err == nil {
		err = w.Server.CheckUser(child)
	}
	if err != nil {
		child.Close()
		return nil, fmt.Errorf("process %d %w", pid, err)
	}
	return child, nil
}
