package production

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/worker"
)

// FindMaster answers calls.FindMaster.
func FindMaster(call ipc.Call, server plan.Server) (pids [2]int, err error) {
	master, init, err := find(&server)
	if err != nil {
		return pids, err
	}
	defer master.Close()
	defer init.Close()
	return [2]int{master.PID, init.PID}, call.Give(master.File, init.File)
}

// running finds the server's processes without a task.
func running(planned plan.Server) *worker.Server {
	server := &worker.Server{Server: planned}
	server.Find = func() (master, init *linux.Process, err error) { return find(&server.Server) }
	return server
}

func find(server *plan.Server) (master, init *linux.Process, err error) {
	if master, err = openMaster(server); err != nil {
		return nil, nil, err
	}
	if init, err = serverhost.Host(server.Container).Process(1); err != nil {
		master.Close()
		return nil, nil, err
	}
	return master, init, nil
}

// openMaster opens the process that the pid file names.
func openMaster(s *plan.Server) (*linux.Process, error) {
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
	if statusErr != nil || lineageErr != nil || worker.Executable(master) != s.Executable || (younger && status.Number("Uid") != 0) {
		master.Close()
		return nil, fmt.Errorf("%s is stale", s.PIDFile)
	}
	return master, nil
}
