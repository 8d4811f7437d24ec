package handoff

import (
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/worker"
)

// lighttpd keeps its process over a reload, and its attempt can be heard before its Hello.
func TestACheckFromBeforeAReloadAdmitsNothingOfTheSameProcess(t *testing.T) {
	self := &worker.Worker{Process: must(linux.OpenProcess(os.Getpid())), Started: time.Now().Add(-time.Hour)}
	service, target := &Service{Plan: &plan.Plan{}}, &Target{}
	defer service.Close()
	conn, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	defer theirs.Close()
	target.lastPass.Store(new(time.Now().Add(-time.Minute)))

	for _, step := range []struct {
		baseline uint64
		admitted bool
	}{{1, true}, {2, false}} {
		g, _ := service.registry.acquire(target, self, &wire.Hello{Baseline: step.baseline}, self.Started)
		g.isRead.Store(true)
		attempt := handoff{Service: service, caller: Caller{conn: conn, target: target}, generation: g}
		if got := attempt.awaitCheck(); got != step.admitted {
			t.Errorf("baseline %d: admitted without a check of its own: %v", step.baseline, got)
		}
		g.release()
	}
}
