package confine

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/worker"
)

const idleArgument = "idle"

// With idleArgument the test program stands in for a process that has several threads.
func TestMain(m *testing.M) {
	if os.Args[len(os.Args)-1] == idleArgument {
		time.Sleep(time.Minute)
		return
	}
	// The processes under test must not inherit what this one did.
	must(0, unix.CloseRange(3, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// subject is how to start a process. As it comes, that process is confined to a "container" which
// has the test's own namespaces, cgroups and root.
type subject struct {
	os.ProcAttr
	command                 []string
	root                    string
	noNewPrivileges, filter bool
	// bound is a capability to leave in the bounding set.
	bound uintptr
	// afterwards changes the running process.
	afterwards func(*testing.T, *linux.Process)
}

var server = &worker.Server{Server: plan.Server{UID: 33, GID: 34}}

func confined() *subject {
	first := uint32(plan.Slot{}.FirstUID())
	ids := &syscall.Credential{Uid: first + 33, Gid: first + 34, Groups: []uint32{first + 34}}
	socket := must(unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0))
	return &subject{
		ProcAttr: os.ProcAttr{Dir: "/", Files: []*os.File{os.NewFile(uintptr(socket), "channel")}, Sys: &syscall.SysProcAttr{Credential: ids}},
		command:  []string{"/bin/sleep", "60"}, root: "/", noNewPrivileges: true, filter: true, bound: unix.CAP_LAST_CAP + 1,
	}
}

// restrictThread sets what the process inherits.
func (s *subject) restrictThread() {
	for capability := uintptr(0); capability <= unix.CAP_LAST_CAP; capability++ {
		if capability != s.bound {
			must(0, unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0))
		}
	}
	if s.noNewPrivileges {
		must(0, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	}
	if s.filter {
		// The real filter would forbid some of the breaches.
		allowAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&allowAll))); errno != 0 {
			panic(errno)
		}
	}
}

// verdict runs Check on the process once it is at rest.
func (s *subject) verdict(t *testing.T) error {
	in := &container.Container{Init: must(linux.OpenProcess(os.Getpid())), Root: must(os.Open(s.root))}
	// The thread stays until the check is over, because it may be the tracer.
	started, checked := make(chan *os.Process), make(chan struct{})
	defer close(checked)
	go func() {
		must(0, linux.OnThread(func() error {
			s.restrictThread()
			started <- must(os.StartProcess(s.command[0], s.command, &s.ProcAttr))
			<-checked
			return nil
		}))
	}()
	child := <-started
	process := must(linux.OpenProcess(child.Pid))
	defer func() {
		process.Kill()
		_, _ = child.Wait()
	}()
	for !slices.Contains([]string{"S", "t"}, must(process.Status())["State"][0]) && process.Alive() {
		time.Sleep(time.Millisecond)
	}
	if s.afterwards != nil {
		s.afterwards(t, process)
	}
	return Check(process, in, server)
}

func leaveCgroup(t *testing.T, process *linux.Process) {
	top := "/sys/fs/cgroup"
	if _, err := os.Stat(top + "/pids/cgroup.procs"); err == nil {
		top += "/pids"
	}
	dir := must(os.MkdirTemp(top, "confine-test-"))
	t.Cleanup(func() { os.Remove(dir) })
	must(0, os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte(strconv.Itoa(process.PID)), 0))
}

func TestAConfinedProcessPasses(t *testing.T) {
	if err := confined().verdict(t); err != nil {
		t.Error(err)
	}
}

func TestEachBreachFailsTheCheck(t *testing.T) {
	withCapability := func(s *subject) { s.bound, s.Sys.AmbientCaps = unix.CAP_KILL, []uintptr{unix.CAP_KILL} }
	inNew := func(namespace uintptr) func(*subject) { return func(s *subject) { s.Sys.Cloneflags = namespace } }
	for _, breach := range []struct {
		complaint string
		commit    func(*subject)
	}{
		{"its Uid", func(s *subject) { s.Sys.Credential.Uid = 33 }},
		{"its Gid", func(s *subject) { s.Sys.Credential.Gid++ }},
		{"its Groups", func(s *subject) { s.Sys.Credential.Groups = append(s.Sys.Credential.Groups, 0) }},
		{"its NoNewPrivs", func(s *subject) { s.noNewPrivileges = false }},
		{"its Seccomp", func(s *subject) { s.filter = false }},
		{"its TracerPid", func(s *subject) { s.Sys.Ptrace = true }},
		{"its Threads", func(s *subject) { s.command = []string{"/proc/self/exe", idleArgument} }},
		{"its CapBnd", func(s *subject) { s.bound = unix.CAP_KILL }},
		{"its CapInh", withCapability},
		{"its CapPrm", withCapability},
		{"its CapEff", withCapability},
		{"its CapAmb", withCapability},
		{"namespaces", func(s *subject) { s.Sys.Credential, s.Sys.Cloneflags = nil, unix.CLONE_NEWUSER }},
		{"namespaces", inNew(unix.CLONE_NEWNS)},
		{"namespaces", inNew(unix.CLONE_NEWPID)},
		{"namespaces", inNew(unix.CLONE_NEWNET)},
		{"namespaces", inNew(unix.CLONE_NEWIPC)},
		{"namespaces", inNew(unix.CLONE_NEWUTS)},
		{"namespaces", inNew(unix.CLONE_NEWCGROUP)},
		{"cgroups", func(s *subject) { s.afterwards = leaveCgroup }},
		{"its root", func(s *subject) { s.root, s.Dir = "/usr", "/usr" }},
		{"its cwd", func(s *subject) { s.Dir = "/usr" }},
		{"other descriptors", func(s *subject) { s.Files = append(s.Files, s.Files[0]) }},
		{"other descriptors", func(s *subject) { s.Files[0] = must(os.Open("/")) }},
		{"it has ended", func(s *subject) { s.command = []string{"/bin/true"} }},
	} {
		t.Run(breach.complaint, func(t *testing.T) {
			spoilt := confined()
			breach.commit(spoilt)
			if err := spoilt.verdict(t); err == nil || !strings.Contains(err.Error(), breach.complaint) {
				t.Errorf("got %v", err)
			}
		})
	}
}
