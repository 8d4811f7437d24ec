package production

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// familyScript stands in for a server. Each process prints its role and id, and stays until its input ends.
const familyScript = `
use POSIX;
$stay = q{ syswrite STDOUT, "$ARGV[0] $$\n"; <STDIN>; 1 while wait > 0; exit };
sub stay { @ARGV = @_; eval $stay }
sub run { exec $^X, "-e", $stay, @_ }
sub become { setgid($_[1]); setuid($_[0]) }
fork or do { become(33, 34); run("execed") };
fork or do { become(35, 34); stay("otherUser") };
fork or do { become(33, 35); stay("otherGroup") };
fork or do {
	fork or stay("rootChild");
	become(33, 34);
	fork or run("execedChild");
	fork or do { fork or stay("grandchild"); stay("child") };
	stay("worker");
};
stay("master");
`

// startFamily returns the server, and its processes by role.
func startFamily(t *testing.T) (*worker.Server, map[string]int) {
	const roles = 9
	perl := must(filepath.EvalSymlinks(must(exec.LookPath("perl"))))
	master := exec.Command(perl, "-e", familyScript)
	input, output := must(master.StdinPipe()), must(master.StdoutPipe())
	must(0, master.Start())
	t.Cleanup(func() {
		input.Close()
		_ = master.Wait()
	})
	pids := map[string]int{}
	for range roles {
		var role string
		var pid int
		must(fmt.Fscanln(output, &role, &pid))
		pids[role] = pid
	}
	server := running(plan.Server{Executable: perl, PIDFile: filepath.Join(t.TempDir(), "pid"), User: "web", UID: 33, GID: 34})
	writePID(server, pids["master"])
	return server, pids
}

func writePID(server *worker.Server, pid int) {
	must(0, os.WriteFile(server.PIDFile, []byte(strconv.Itoa(pid)+"\n"), 0o644))
}

func wantRefusal(t *testing.T, what string, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("%s: got %v, want %q", what, err, reason)
	}
}

func TestOnlyTheMastersDirectForkIsAWorker(t *testing.T) {
	server, pids := startFamily(t)
	must(server.Open(pids["worker"])).Close()
	for role, reason := range map[string]string{
		"execed": "is not a worker", "child": "is not a worker",
		"master": "does not run as web", "otherUser": "does not run as web", "otherGroup": "does not run as web",
	} {
		_, err := server.Open(pids[role])
		wantRefusal(t, role, err, reason)
	}
}

func TestACallerThatRunsAnotherProgramIsRefused(t *testing.T) {
	server, _ := startFamily(t)
	address := &net.UnixAddr{Net: "unix", Name: filepath.Join(t.TempDir(), "socket")}
	listener := must(net.ListenUnix("unix", address))
	defer listener.Close()
	defer must(net.DialUnix("unix", nil, address)).Close()
	conn := must(listener.AcceptUnix())
	defer conn.Close()
	_, err := worker.Identify(conn, []*worker.Server{server})
	wantRefusal(t, "the test", err, "no configured server")
}

func TestAPIDFileThatProvesNothingIsRefused(t *testing.T) {
	const writable = "only root can write"
	ended := exec.Command("true")
	must(0, ended.Run())
	for _, test := range []struct {
		name, reason string
		spoil        func(*worker.Server, map[string]int)
	}{
		{"all can write", writable, func(s *worker.Server, _ map[string]int) { must(0, os.Chmod(s.PIDFile, 0o646)) }},
		{"the group can write", writable, func(s *worker.Server, _ map[string]int) { must(0, os.Chmod(s.PIDFile, 0o664)) }},
		{"the server's user owns it", writable, func(s *worker.Server, _ map[string]int) { must(0, os.Chown(s.PIDFile, s.UID, 0)) }},
		{"it is a link", "cannot be read", func(s *worker.Server, _ map[string]int) {
			must(0, os.Rename(s.PIDFile, s.PIDFile+".real"))
			must(0, os.Symlink(s.PIDFile+".real", s.PIDFile))
		}},
		{"it is empty", "holds no process id", func(s *worker.Server, _ map[string]int) { must(0, os.Truncate(s.PIDFile, 0)) }},
		{"its process has ended", "is stale", func(s *worker.Server, _ map[string]int) { writePID(s, ended.Process.Pid) }},
		{"another program has its number", "is stale", func(s *worker.Server, _ map[string]int) { writePID(s, os.Getpid()) }},
		{"a user's later process has its number", "is stale", func(s *worker.Server, pids map[string]int) {
			writePID(s, pids["worker"])
			must(0, os.Chtimes(s.PIDFile, time.Time{}, time.Now().Add(-time.Hour)))
		}},
	} {
		server, pids := startFamily(t)
		// A second write within one tick of the clock would leave the file looking the same.
		must(0, os.Chtimes(server.PIDFile, time.Time{}, time.Now().Add(-time.Second)))
		// The server remembers its master from this, and must notice the change.
		must(server.Open(pids["worker"])).Close()
		test.spoil(server, pids)
		_, err := server.Open(pids["worker"])
		wantRefusal(t, test.name, err, test.reason)
	}
}

func TestOnlyAWorkersOwnForkIsItsChild(t *testing.T) {
	server, pids := startFamily(t)
	worker := must(server.Open(pids["worker"]))
	defer worker.Close()
	must(worker.Child(pids["child"])).Close()
	for role, reason := range map[string]string{
		"execedChild": "is not a fork", "grandchild": "is not a fork", "worker": "is not a fork", "master": "is not a fork",
		"rootChild": "does not run as web",
	} {
		_, err := worker.Child(pids[role])
		wantRefusal(t, role, err, reason)
	}
}

func TestAFailedSearchIsMadeAgainOnlyOnceThePIDFileChanges(t *testing.T) {
	server, pids := startFamily(t)
	must(0, os.Remove(server.PIDFile))
	searches, find := 0, server.Find
	server.Find = func() (master, init *linux.Process, err error) {
		searches++
		return find()
	}
	for range 10 {
		_, err := server.Open(pids["worker"])
		wantRefusal(t, "without a pid file", err, "cannot be read")
	}
	writePID(server, pids["master"])
	for range 10 {
		must(server.Open(pids["worker"])).Close()
	}
	if searches != 2 {
		t.Errorf("it searched %d times", searches)
	}
}
