package trace

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"kipper/controller/common/evidence"
	"kipper/controller/common/linux"
	"kipper/controller/helper/programs"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newCgroup(t *testing.T) *os.File {
	mounts := must(mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2")))
	if len(mounts) == 0 {
		t.Fatal("cgroup v2 is not mounted")
	}
	cgroup := must(os.Open(must(os.MkdirTemp(mounts[0].Mountpoint, "trace-test-"))))
	t.Cleanup(func() {
		cgroup.Close()
		os.Remove(cgroup.Name())
	})
	return cgroup
}

// watch returns the execs in the cgroup during work. The helper hears of the cgroup only afterwards.
func watch(t *testing.T, cgroup *os.File, work func()) (seen []evidence.Exec) {
	files := must(load(1))
	defer linux.CloseAll(files...)
	watched := must(ebpf.NewMapFromFD(must(unix.Dup(int(files[1].Fd())))))
	defer watched.Close()
	id := must(cgroup.Stat()).Sys().(*syscall.Stat_t).Ino
	must(0, watched.Put(id, int64(0)))
	work()

	var lines bytes.Buffer
	ended, end := context.WithCancel(t.Context())
	end()
	must(programs.NewWatcher(files[2])).Watch(ended, id, evidence.NewFindings(&lines))
	for line := range bytes.Lines(lines.Bytes()) {
		var finding evidence.Finding
		must(0, json.Unmarshal(line, &finding))
		if finding.Exec != nil {
			seen = append(seen, *finding.Exec)
		} else if !finding.Finished || finding.LostEvents != 0 {
			t.Errorf("got %+v", finding)
		}
	}
	return seen
}

func runIn(cgroup *os.File, arguments ...string) (pid int) {
	command := exec.Command("/bin/true", arguments...)
	command.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(cgroup.Fd())}
	must(0, command.Run())
	return command.Process.Pid
}

func TestOnlyAnExecInTheWatchedCgroupIsSeen(t *testing.T) {
	watched, other := newCgroup(t), newCgroup(t)
	var pid int
	seen := watch(t, watched, func() {
		runIn(other, "outside")
		pid = runIn(watched, "two words", "", "\xff")
	})
	if len(seen) != 1 {
		t.Fatalf("saw %d execs", len(seen))
	}
	got := seen[0]
	if string(got.Executable) != "/bin/true" || string(got.Arguments) != "/bin/true\x00two words\x00\x00\xff\x00" || got.LostBytes != 0 {
		t.Errorf("saw %q with %q, and %d bytes lost", got.Executable, got.Arguments, got.LostBytes)
	}
	if got.PID != pid || got.ParentPID != os.Getpid() || string(got.ParentName)+"\n" != string(must(os.ReadFile("/proc/self/comm"))) {
		t.Errorf("saw process %d, a child of %d (%q)", got.PID, got.ParentPID, got.ParentName)
	}
	if time.Since(got.Time).Abs() > time.Minute {
		t.Errorf("it ran at %s", got.Time)
	}
}

func TestArgumentsThatDoNotFitAreCounted(t *testing.T) {
	cgroup, long := newCgroup(t), strings.Repeat("x", 5000)
	whole := "/bin/true\x00" + long + "\x00"
	got := watch(t, cgroup, func() { runIn(cgroup, long) })[0]
	if string(got.Arguments) != whole[:4096] || got.LostBytes != int64(len(whole)-4096) {
		t.Errorf("got %d bytes, and %d were lost", len(got.Arguments), got.LostBytes)
	}
}

func TestTheRecordHasTheProgramsSize(t *testing.T) {
	var declared *btf.Struct
	must(0, must(ebpf.LoadCollectionSpecFromReader(bytes.NewReader(object))).Types.TypeByName("record", &declared))
	if size := unsafe.Sizeof(programs.Record{}); size != uintptr(declared.Size) {
		t.Errorf("it has %d bytes in Go and %d in C", size, declared.Size)
	}
}
