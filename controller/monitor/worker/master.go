package worker

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
)

// knownMaster is the last answer of Master, with the pid file as it was just before.
type knownMaster struct {
	mutex   sync.Mutex
	process *linux.Process
	pidFile syscall.Stat_t
}

// masterPID asks Master again only after a change, since a worker is waiting.
func (s *Server) masterPID() (int, error) {
	var pidFile syscall.Stat_t
	err := serverhost.Host(s.Container).Within(func() error { return syscall.Lstat(s.PIDFile, &pidFile) })
	pidFile.Atim = syscall.Timespec{}

	known := &s.master
	known.mutex.Lock()
	defer known.mutex.Unlock()
	if known.process != nil {
		if err == nil && pidFile == known.pidFile && executable(known.process) == s.Executable && known.process.Alive() {
			return known.process.PID, nil
		}
		known.process.Close()
	}
	if known.process, err = s.Master(); err != nil {
		return 0, err
	}
	known.pidFile = pidFile
	return known.process.PID, nil
}

// Master opens the process that the pid file names.
func (s *Server) Master() (*linux.Process, error) {
	home := serverhost.Host(s.Container)
	var file *os.File
	if err := home.Within(func() (err error) {
		file, err = os.OpenFile(s.PIDFile, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0)
		return err
	}); err != nil {
		return nil, fmt.Errorf("its pid file cannot be read: %w", err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 || !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file that only root can write", s.PIDFile)
	}
	text, _ := io.ReadAll(io.LimitReader(file, 32))
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%s holds no process id", s.PIDFile)
	}
	master, err := home.Process(pid)
	if err != nil {
		return nil, fmt.Errorf("%s is stale: %w", s.PIDFile, err)
	}

	// Any user could start the program until it gets the number in a stale file. Root's processes
	// are spared the test of age, which a step of the clock would fail.
	status, statusErr := master.Status()
	lineage, lineageErr := master.Lineage()
	younger := lineage.Started.After(info.ModTime().Add(2 * time.Second))
	if statusErr != nil || lineageErr != nil || executable(master) != s.Executable || (younger && status.Number("Uid") != 0) {
		master.Close()
		return nil, fmt.Errorf("%s is stale", s.PIDFile)
	}
	return master, nil
}
