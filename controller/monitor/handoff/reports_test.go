package handoff

import (
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/record"
	"kipper/controller/monitor/worker"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryReportIsCountedWithTheAttemptsThatWereNotSent(t *testing.T) {
	planned := &plan.Plan{Mode: plan.Decoy, Admission: config.Default().Admission.Planned(), Deadlines: plan.Deadlines{Stage: time.Minute}}
	// The recorder's program is not there, so nothing is stored.
	service := &Service{Plan: planned, Gate: admit.NewGate(planned), Recorder: record.New(child.New(child.Spec{Program: child.Recorder}))}

	ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	reporter := must(linux.Conn[*net.UnixConn](must(theirs, err)))
	for _, unsent := range []uint64{3, 0, 1 << 63} {
		ask := &wire.Ask{Obstacle: "it is resting", Unsent: unsent}
		must(0, wire.Send(reporter, &wire.Request{Kind: &wire.Request_Ask{Ask: ask}}))
	}
	reporter.Close()
	target := &Target{Server: &worker.Server{Server: plan.Server{Name: "nginx"}}}
	service.Serve(t.Context(), Caller{ours, &worker.Worker{Process: must(linux.OpenProcess(os.Getpid()))}, target, time.Now()})

	got := service.Tally.Read().Counts
	for reason, count := range map[string]int64{"it is resting": 3, "the controller was too far behind to be told": 3 + maxUnsent} {
		if len(got) != 2 || !slices.Contains(got, calls.Count{Server: "nginx", Patch: otherPatch, Outcome: incident.Refused, Reason: reason, Count: count}) {
			t.Errorf("got %v", got)
		}
	}
	service.Recorder.Close()
	if lost := service.Recorder.Lost(); lost != 3 {
		t.Errorf("%d of the 3 reports are counted as not recorded", lost)
	}
}
