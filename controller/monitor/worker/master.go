package worker

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/stamp"
	"kipper/controller/monitor/child"
)

const (
	findTimeout = 15 * time.Second
	// While the pid file stays as it is, a search that has failed is not made again for this long.
	failureLifetime = 5 * time.Second
)

// Server recognises the processes of one configured server.
type Server struct {
	plan.Server
	// Find opens the process that the pid file names, and the init of the host or container that it runs in.
	Find func() (master, init *linux.Process, err error)

	mutex        sync.Mutex // guards the rest: the last answer of Find, with the pid file as it was just before
	master, init *linux.Process
	failure      error
	asked        time.Time
	pidFile      syscall.Stat_t
}

// NewServer leaves the finding to a task.
func NewServer(server plan.Server) *Server {
	return &Server{Server: server, Find: func() (master, init *linux.Process, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), findTimeout)
		defer cancel()
		pids, files, err := child.FetchFromTask(ctx, calls.FindMaster, server)
		if err != nil {
			return nil, nil, err
		}
		return &linux.Process{PID: pids[0], File: files[0]}, &linux.Process{PID: pids[1], File: files[1]}, nil
	}}
}

// within runs work where paths mean what they mean to the server, if that place is known. Hold the mutex.
func (s *Server) within(work func() error) error {
	if s.Container == "" {
		return work()
	} else if s.init == nil {
		return s.failure
	}
	root, err := os.Open(s.init.Path("root"))
	if err != nil {
		return err
	}
	defer root.Close()
	if !s.init.Alive() {
		return errors.New("its container has stopped")
	}
	return linux.InRoot(root, work)
}

// Holds reports whether there are stamps, and the server sees those files as they were.
func (s *Server) Holds(files stamp.Set) (holds bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	_ = s.within(func() error {
		holds = len(files) > 0 && files.Holds()
		return nil
	})
	return holds
}

// masterPID asks Find again only after a change, since a worker is waiting.
func (s *Server) masterPID() (int, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var pidFile syscall.Stat_t
	// That of a missing file is zero.
	_ = s.within(func() error { return syscall.Lstat(s.PIDFile, &pidFile) })
	pidFile.Atim = syscall.Timespec{}
	if s.master != nil {
		if pidFile == s.pidFile && pidFile.Ino != 0 && Executable(s.master) == s.Executable && s.master.Alive() {
			return s.master.PID, nil
		}
		s.master.Close()
		s.init.Close()
	} else if pidFile == s.pidFile && s.Container == "" && time.Since(s.asked) < failureLifetime {
		return 0, s.failure
	}
	s.pidFile, s.asked = pidFile, time.Now()
	if s.master, s.init, s.failure = s.Find(); s.failure != nil {
		return 0, s.failure
	}
	return s.master.PID, nil
}
