// Package production looks at a configured server as it runs on this host.
package production

import (
	"fmt"
	"os/user"
	"path/filepath"
	"strconv"

	"kipper/controller/common/config"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/worker"
)

// Server is a configured server, with its user looked up.
type Server struct {
	config.Server
	UID, GID int
	// Running finds its master and its workers.
	Running *worker.Server
}

// Resolve looks up what identifies the server's processes.
func Resolve(server config.Server) (*Server, error) {
	account, err := user.Lookup(server.User)
	if err != nil {
		return nil, fmt.Errorf("the user of %s: %w", server.Name, err)
	}
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	if uidErr != nil || gidErr != nil || uid < 1 || uid > 65534 || gid < 1 || gid > 65534 {
		return nil, fmt.Errorf("the user of %s, %q, must have a uid and a gid from 1 to 65534", server.Name, server.User)
	}
	_ = serverhost.Host(server.Container).Within(func() error {
		resolved, err := filepath.EvalSymlinks(server.Executable)
		if err == nil {
			server.Executable = resolved
		}
		return err
	})
	planned := plan.Server{
		Name: server.Name, Executable: server.Executable, PIDFile: server.PIDFile, Container: server.Container,
		User: server.User, UID: uid, GID: gid, KnownModules: knownModules(server.Name, server.AcceptModules),
		ReexecCommand: server.ReexecCommand, ReexecInterval: server.ReexecInterval.Duration,
	}
	return &Server{Server: server, UID: uid, GID: gid, Running: running(planned)}, nil
}

// Master opens the process that the pid file names.
func (s *Server) Master() (*linux.Process, error) { return openMaster(&s.Running.Server) }

// Generation is that of the server's newest worker, or 0 if none has posted one.
func (s *Server) Generation() (generation uint64, isRunning bool) {
	pids := s.Running.Processes()
	for i := 0; generation == 0 && i < len(pids); i++ {
		if found, err := s.Running.Open(pids[i]); err == nil {
			hello, _ := found.PostedHello()
			found.Close()
			generation = hello.GetGeneration()
		}
	}
	return generation, len(pids) > 0
}
