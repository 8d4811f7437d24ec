package seccomp

import (
	"crypto/rand"
	"database/sql"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite"

	"kipper/controller/common/linux"
)

const childVariable = "SECCOMP_TEST_CHILD"

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// inChild runs the test again in a process and a folder of its own, and reports whether this is
// that process. A filter cannot be taken off.
func inChild(t *testing.T) bool {
	if os.Getenv(childVariable) != "" {
		return true
	}
	child := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	child.Env, child.Dir = append(os.Environ(), childVariable+"=1"), t.TempDir()
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
	return false
}

func install(filter []byte) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	check(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	check(Install(filter))
}

// call is a system call's number and arguments. Those that must be refused have arguments that
// would do no harm, and would not give EPERM.
type call [4]uintptr

const (
	invalid = ^uintptr(0)
	x32     = 0x40000000
)

func expect(t *testing.T, want unix.Errno, calls ...call) {
	t.Helper()
	for _, c := range calls {
		if _, _, got := unix.Syscall(c[0], c[1], c[2], c[3]); got != want {
			t.Errorf("call %d gave %q, not %q", c, got, want)
		}
	}
}

func TestADecoyRunsProgramsButHasNoWayOut(t *testing.T) {
	if !inChild(t) {
		return
	}
	install(Decoy())
	const script = `mkdir d && echo kept >d/a && cp -a d e && mkfifo f && ls -l >/dev/null && ps >/dev/null &&
		tar -c e | gzip | tar -xzO | timeout 60 perl -pe 'fork or exit; wait'`
	if output, err := exec.Command("sh", "-c", script).CombinedOutput(); string(output) != "kept\n" {
		t.Errorf("%v: %s", err, output)
	}
	expect(t, 0,
		call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM | unix.SOCK_CLOEXEC},
		call{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_ROUTE})
	expect(t, unix.EPERM,
		call{unix.SYS_UNSHARE}, call{unix.SYS_SETNS, invalid}, call{unix.SYS_MOUNT}, call{unix.SYS_CHROOT},
		call{unix.SYS_BPF, 999}, call{unix.SYS_KEYCTL, 999}, call{unix.SYS_PTRACE, 999}, call{unix.SYS_SECCOMP, 999},
		call{unix.SYS_IO_URING_SETUP}, call{unix.SYS_MSGCTL, invalid}, call{unix.SYS_TUXCALL},
		call{unix.SYS_CLONE, unix.CLONE_NEWUSER | unix.CLONE_FS})
	expect(t, unix.ENOSYS, call{unix.SYS_CLONE3}, call{firstUnreviewed, invalid}, call{x32 | unix.SYS_GETPID})
	expect(t, unix.EAFNOSUPPORT, call{unix.SYS_SOCKET, unix.AF_PACKET, unix.SOCK_DGRAM})
	expect(t, unix.EPROTONOSUPPORT,
		call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_RAW, unix.IPPROTO_IGMP},
		call{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_GENERIC})
	expect(t, unix.ESOCKTNOSUPPORT, call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_PACKET})
}

// onNewThreads runs work on many threads at once.
func onNewThreads(work func()) {
	const count = 32
	var locked, done sync.WaitGroup
	locked.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			locked.Done()
			locked.Wait()
			work()
		})
	}
	done.Wait()
}

func TestNoThreadOfAHelperGetsAnythingNew(t *testing.T) {
	if !inChild(t) {
		return
	}
	parent := uintptr(os.Getppid())
	install(Helper())
	onNewThreads(func() {
		expect(t, 0, call{unix.SYS_KILL, uintptr(os.Getpid())})
		expect(t, unix.EPERM,
			call{unix.SYS_EXECVE}, call{unix.SYS_OPEN}, call{unix.SYS_OPENAT}, call{unix.SYS_CHROOT},
			call{unix.SYS_SETUID, invalid}, call{unix.SYS_PTRACE, 999}, call{unix.SYS_CLONE3},
			call{unix.SYS_CLONE, unix.CLONE_SIGHAND}, call{unix.SYS_CLONE, unix.CLONE_THREAD | unix.CLONE_NEWNET},
			call{unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_STREAM}, call{unix.SYS_CONNECT, invalid},
			call{unix.SYS_KILL, parent}, call{unix.SYS_TGKILL, parent, parent},
			call{unix.SYS_FCNTL, invalid, unix.F_SETOWN}, call{x32 | unix.SYS_GETPID})
	})
}

func TestGoRunsInAHelper(t *testing.T) {
	if !inChild(t) {
		return
	}
	ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	check(err)
	near, far, err := linux.SocketPair(unix.SOCK_STREAM)
	check(err)
	install(Helper())

	// Only a signal can stop this loop for the collector.
	go func() {
		for {
			continue
		}
	}()
	onNewThreads(func() { must(rand.Read(make([]byte, 1<<20))) })
	runtime.GC()
	<-time.After(time.Millisecond)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGUSR1)
	check(unix.Kill(os.Getpid(), unix.SIGUSR1))
	<-signals

	check(linux.Send(ours, []byte("socket"), far))
	received := must(linux.Receive(must(linux.Conn[*net.UnixConn](theirs)), 16))
	passed := must(linux.Conn[*net.UnixConn](received.Files[0]))
	must(passed.Write([]byte("hello")))
	check(passed.CloseWrite())
	if text := must(io.ReadAll(near)); string(text) != "hello" {
		t.Errorf("got %q", text)
	}
}

func TestAHelperWritesATree(t *testing.T) {
	if !inChild(t) {
		return
	}
	uid, gid := os.Getuid(), os.Getgid()
	install(Helper(slices.Concat(Files, Ownership)...))
	check(os.MkdirAll("a/b", 0o700))
	check(os.WriteFile("a/b/file", []byte("text"), 0o600))
	check(os.Chmod("a/b/file", 0o644))
	check(os.Chown("a/b/file", uid, gid))
	check(os.Chtimes("a/b/file", time.Now(), time.Now()))
	check(os.Rename("a/b", "a/c"))
	check(os.CopyFS("copy", os.DirFS("a")))
	check(os.RemoveAll("a"))
	if text := must(os.ReadFile("copy/c/file")); string(text) != "text" {
		t.Errorf("got %q", text)
	}
	expect(t, unix.EPERM, call{unix.SYS_MKNODAT}, call{unix.SYS_EXECVE})
}

func TestAHelperConnectsAndAccepts(t *testing.T) {
	if !inChild(t) {
		return
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	install(Helper(slices.Concat(Accepting, Connecting)...))
	client := must(net.Dial("tcp", listener.Addr().String()))
	server := must(listener.Accept())
	must(client.Write([]byte("hello")))
	check(client.(*net.TCPConn).CloseWrite())
	must(io.Copy(server, server))
	check(server.Close())
	if text := must(io.ReadAll(client)); string(text) != "hello" {
		t.Errorf("got %q", text)
	}
	expect(t, 0, call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM}, call{unix.SYS_SOCKET, unix.AF_UNIX, unix.SOCK_DGRAM})
	expect(t, unix.EPERM,
		call{unix.SYS_SOCKET, unix.AF_NETLINK, unix.SOCK_DGRAM}, call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_RAW},
		call{unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_STREAM, unix.IPPROTO_SCTP},
		call{unix.SYS_SOCKETPAIR, unix.AF_INET}, call{unix.SYS_LISTEN, invalid})
}

func TestAHelperKeepsADatabaseAndMetrics(t *testing.T) {
	if !inChild(t) {
		return
	}
	install(Helper(slices.Concat(Files, Database)...))
	database := must(sql.Open("sqlite", "test.db"))
	var mode string
	check(database.QueryRow("PRAGMA journal_mode = WAL").Scan(&mode))
	must(database.Exec(`CREATE TABLE t (b); INSERT INTO t VALUES (randomblob(8000000));
		DELETE FROM t; PRAGMA wal_checkpoint(TRUNCATE); VACUUM`))
	check(database.Close())
	if mode != "wal" {
		t.Errorf("the journal's mode is %s", mode)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{ReportErrors: true}))
	must(registry.Gather())
	expect(t, unix.EPERM, call{unix.SYS_PRLIMIT64, uintptr(os.Getppid())})
}

func TestAMalformedFilterIsRefused(t *testing.T) {
	for _, filter := range [][]byte{nil, Decoy()[:9]} {
		if Install(filter) == nil {
			t.Errorf("%d bytes were installed", len(filter))
		}
	}
}
