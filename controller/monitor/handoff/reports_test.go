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
	planned := &plan.Plan{Mode: plan.Decoy, Admission: config.Default().Admission, Deadlines: config.Default().Deadlines}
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

	want := []calls.Count{
		{Outcome: incident.Refused, Reason: "it is resting", Count: 3},
		{Outcome: incident.Refused, Reason: "the controller was too far behind to be told", Count: 3 + maxUnsent},
	}
	forMetrics := []calls.AttemptCount{{Server: "nginx", Patch: otherPatch, Outcome: incident.Refused, Count: 6 + maxUnsent}}
	if got := service.Tally.Read(); !slices.Equal(got.State.Counts, want) || !slices.Equal(got.Attempts, forMetrics) {
		t.Errorf("got %v", got)
	}
	service.Recorder.Close()
	if lost := service.Recorder.Lost(); lost != 3 {
		t.Errorf("%d of the 3 reports are counted as not recorded", lost)
	}
}
