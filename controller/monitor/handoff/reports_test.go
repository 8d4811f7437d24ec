package handoff

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/worker"
	"kipper/controller/recorder/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestEveryReportIsCountedWithTheAttemptsThatWereNotSent(t *testing.T) {
	settings := config.Default()
	records := must(store.Open(filepath.Join(t.TempDir(), "incidents.db")))
	defer records.Close()
	var told int64
	service := &Service{
		Config: &settings, Gate: admit.NewGate(&settings), Unsent: func(_ string, count int64) { told += count },
		Recorder: must(store.NewWriter(records, store.Quota{Incidents: 100, Bytes: 1 << 30, Retention: time.Hour})),
	}
	defer service.Recorder.Close()

	ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	reporter := must(linux.Conn[*net.UnixConn](must(theirs, err)))
	for _, unsent := range []uint64{3, 0, 1 << 63} {
		ask := &wire.Ask{Obstacle: "it is resting", Unsent: unsent}
		must(0, wire.Send(reporter, &wire.Request{Kind: &wire.Request_Ask{Ask: ask}}))
	}
	reporter.Close()
	target := &Target{Server: &worker.Server{Server: plan.Server{Name: "nginx"}}}
	service.Serve(t.Context(), Caller{ours, &worker.Worker{Process: must(linux.OpenProcess(os.Getpid()))}, target, time.Now()})

	want := []Count{
		{incident.Refused, "it is resting", 3},
		{incident.Refused, "the controller was too far behind to be told", 3 + maxUnsent},
	}
	if got := service.Tally.Counts(); !slices.Equal(got, want) || told != 3+maxUnsent {
		t.Errorf("got %v, and the metrics were told of %d", got, told)
	}
}
