package container

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
)

const (
	cgroupRoot    = "/sys/fs/cgroup"
	cpuPeriod     = 100_000
	removeTimeout = 5 * time.Second
)

// Limits are what one container may use.
type Limits struct {
	MemoryBytes, DiskBytes int64
	Processes, CPUPercent  int
}

// setting is one line of a cgroup file.
type setting struct {
	file, value string
	unified     bool
}

// isUnified reports whether cgroup v2 has the controller, rather than a v1 hierarchy.
func isUnified(controller string) bool { return !exists(filepath.Join(cgroupRoot, controller)) }

func (l Limits) settings() []setting {
	memory, quota := strconv.FormatInt(l.MemoryBytes, 10), strconv.Itoa(cpuPeriod*l.CPUPercent/100)
	settings := []setting{{"pids.max", strconv.Itoa(l.Processes), isUnified("pids")}}
	if isUnified("memory") {
		settings = append(settings, setting{"memory.max", memory, true})
	} else {
		settings = append(settings, setting{"memory.limit_in_bytes", memory, false}, setting{"memory.swappiness", "0", false})
	}
	if isUnified("cpu") {
		return append(settings, setting{"cpu.max", fmt.Sprint(quota, " ", cpuPeriod), true})
	}
	return append(settings, setting{"cpu.cfs_quota_us", quota, false})
}

func (s setting) lxcLine() string {
	if s.unified {
		return "lxc.cgroup2." + s.file + " = " + s.value
	}
	return "lxc.cgroup." + s.file + " = " + s.value
}

// cgroupDirs returns the process's folder in each hierarchy that is mounted.
func cgroupDirs(procFile string) ([]string, error) {
	text, err := os.ReadFile(procFile)
	var dirs []string
	for line := range strings.Lines(string(text)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" && !isUnified("unified") {
			hierarchy = "unified"
		}
		dir := filepath.Join(cgroupRoot, hierarchy, fields[2])
		if exists(filepath.Join(dir, "cgroup.procs")) {
			dirs = append(dirs, dir)
		}
	}
	return dirs, err
}

// checkedCgroups reads each limit back. A decoy without them must not start.
func checkedCgroups(init *linux.Process, limits Limits) ([]string, error) {
	dirs, err := cgroupDirs(init.Path("cgroup"))
	if err != nil {
		return nil, err
	}
	for _, limit := range limits.settings() {
		inForce := false
		for _, dir := range dirs {
			text, _ := os.ReadFile(filepath.Join(dir, limit.file))
			inForce = inForce || strings.TrimSpace(string(text)) == limit.value
		}
		if !inForce {
			return nil, fmt.Errorf("the cgroup limit %s could not be set", limit.file)
		}
	}
	for _, dir := range dirs {
		// Swap would stretch the memory limit. The file exists only on v2 with swap accounting.
		if err := setIfPresent(dir, "memory.swap.max", "0"); err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

func setIfPresent(dir, file, value string) error {
	if !exists(filepath.Join(dir, file)) {
		return nil
	}
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// cgroupID is how eBPF names a container's cgroup. It is zero if the host has only cgroup v1.
func cgroupID(dirs []string) uint64 {
	for _, dir := range dirs {
		var system unix.Statfs_t
		var folder unix.Stat_t
		if unix.Statfs(dir, &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC && unix.Stat(dir, &folder) == nil {
			return folder.Ino
		}
	}
	return 0
}

// lxcCgroups finds LXC's folders. It makes them where the host's init is, or beside its scope.
func lxcCgroups(pattern string) (found []string) {
	dirs, _ := cgroupDirs("/proc/1/cgroup")
	for _, dir := range dirs {
		matches, _ := filepath.Glob(filepath.Join(strings.TrimSuffix(dir, "/init.scope"), pattern))
		found = append(found, matches...)
	}
	return found
}

// removeCgroups clears up after an lxc-start that was killed, once its processes have gone.
func removeCgroups(namePattern string) {
	deadline := time.Now().Add(removeTimeout)
	dirs := lxcCgroups("lxc.*." + namePattern)
	for _, dir := range dirs {
		// If it is killed while it starts a container, it can leave a child that waits for it for ever.
		_ = setIfPresent(dir, "cgroup.kill", "1")
	}
	for _, dir := range dirs {
		for os.Remove(dir) != nil && exists(dir) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// ClearSlot answers calls.ClearSlot.
func ClearSlot(_ ipc.Call, slot plan.Slot) (ipc.None, error) {
	removeCgroups(slot.Name())
	return ipc.None{}, nil
}

// ClearBlock removes the cgroups of all its slots. Hold its lock.
func ClearBlock(block int) { removeCgroups(fmt.Sprintf("kipper%d-*", block)) }

// ClearShared removes the empty folders that LXC leaves behind. It makes them again when it needs them.
func ClearShared() {
	for _, dir := range lxcCgroups("lxc.pivot") {
		os.Remove(dir)
	}
}
