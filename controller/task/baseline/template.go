package baseline

import (
	"os"
	"strconv"

	"kipper/controller/common/linux"
	"kipper/controller/monitor/worker"
)

// findTemplate returns the process that is parked on the socket which the worker has named, or nil. It is an
// orphan, so its lineage proves nothing. But only the master's own forks have ever held that socket.
func findTemplate(server *worker.Server, socket uint64) *linux.Process {
	if socket == 0 {
		return nil
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		process, err := linux.OpenProcess(pid)
		if err != nil {
			continue
		}
		if isParkedOn(process, server, socket) {
			return process
		}
		process.Close()
	}
	return nil
}

func isParkedOn(process *linux.Process, server *worker.Server, socket uint64) bool {
	if worker.Executable(process) != server.Executable {
		return false
	}
	// A worker may hold many thousands of descriptors, so the name is looked at first.
	if name, _ := os.ReadFile(process.Path("comm")); string(name) != "hp-template\n" {
		return false
	}
	held, _ := process.OnlySocket()
	lineage, _ := process.Lineage()
	return held == strconv.FormatUint(socket, 10) && lineage.ForkedOnly && server.CheckUser(process) == nil
}
