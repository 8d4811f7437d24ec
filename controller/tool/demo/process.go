package demo

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// process is a child of the demo's. Its methods take nil for one that was never started.
type process struct {
	name, log string
	command   *exec.Cmd
	ended     chan struct{}
}

func startProcess(name string, command *exec.Cmd, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// A server may open it again as its own user.
	_ = log.Chmod(0o666)
	command.Stdout, command.Stderr = log, log
	// A session of its own, because Apache and lighttpd signal their whole process group.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGTERM}
	if err := command.Start(); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	started := &process{name, logPath, command, make(chan struct{})}
	go func() {
		_ = command.Wait()
		close(started.ended)
	}()
	return started, nil
}

func (p *process) pid() int {
	if p == nil {
		return 0
	}
	return p.command.Process.Pid
}

// failure is nil while it runs, and afterwards holds its last words.
func (p *process) failure() error {
	if p == nil {
		return nil
	}
	select {
	case <-p.ended:
		text, _ := os.ReadFile(p.log)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		return fmt.Errorf("%s has ended:\n%s", p.name, strings.Join(lines[max(0, len(lines)-5):], "\n"))
	default:
		return nil
	}
}

func (p *process) stop() {
	if p == nil {
		return
	}
	_ = p.command.Process.Signal(syscall.SIGTERM)
	_ = p.command.Process.Signal(syscall.SIGCONT)
	select {
	case <-p.ended:
	case <-time.After(stopTimeout):
		_ = syscall.Kill(-p.pid(), syscall.SIGKILL)
		<-p.ended
	}
}
