// Package handoff is the one place that puts the stages in order.
package handoff

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/problem"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/record"
	"kipper/controller/monitor/watch"
	"kipper/controller/monitor/worker"
)

// Any local user can connect, and must not be able to fill the log.
var strangerLog = rate.NewLimiter(1, 1)

// Target is one server and what serves it.
type Target struct {
	Server  *worker.Server
	Pool    *decoy.Pool
	Dumper  *dump.Dumper
	Prepare *prepare.Server
	// Shown has room for one word that a decoy has shown the server's address layout.
	Shown chan struct{}

	// lastPass is when a worker last passed its check, unless one has failed since.
	lastPass  atomic.Pointer[time.Time]
	breaker   breaker
	reviewing sync.Mutex
	// newest is the generation that the pool builds decoys for. Writing it takes both locks.
	newest                *generation
	adopting, newestMutex sync.Mutex
}

// Options are for the commands that run a controller, and are not in the configuration file.
type Options struct {
	// KeepImages, if set, is a folder that gets a copy of each incident's verified images.
	KeepImages string
	// Inspect, if set, is shown each hand-off just before its restore. Only the audit sets it.
	Inspect func(Inspection)
}

// Inspection is all that an audit looks at. It is valid until Inspect returns.
type Inspection struct {
	// Raw is the whole dump, Images what will be restored, and Root the decoy's file system.
	Raw, Images, Root *os.File
	Manifest, Listing *os.File
}

// Service answers workers. Its exported fields are set before the first Serve, and lock themselves.
type Service struct {
	Plan      *plan.Plan
	Options   Options
	Targets   []*Target
	Gate      *admit.Gate
	Alarm     *admit.Alarm
	Redaction redact.Helpers
	Recorder  *record.Recorder
	// Watcher is nil in observe mode.
	Watcher *watch.Watcher
	Tally   Tally
	Tests   Tests
	// Traps is nil until they have been set.
	Traps atomic.Pointer[Traps]
	// Problems is for every part of the controller.
	Problems problem.Sources

	registry         registry
	leases           leases
	loading, lending sync.WaitGroup
}

// Caller is a connection from an identified worker.
type Caller struct {
	conn     *net.UnixConn
	worker   *worker.Worker
	target   *Target
	accepted time.Time
}

// Identify closes any connection that is not a worker's, before reading from it.
func (s *Service) Identify(conn *net.UnixConn) (Caller, bool) {
	accepted := time.Now()
	servers := make([]*worker.Server, len(s.Targets))
	for i, target := range s.Targets {
		servers[i] = target.Server
	}
	caller, err := worker.Identify(conn, servers)
	if err != nil {
		s.TurnAway(conn, err)
		return Caller{}, false
	}
	return Caller{conn, caller, s.Targets[slices.Index(servers, caller.Server)], accepted}, true
}

// TurnAway counts a caller that is not known to be a worker, and closes its connection.
func (s *Service) TurnAway(conn *net.UnixConn, why error) {
	s.Tally.add(calls.Count{Outcome: "stranger"}, 1)
	if strangerLog.Allow() {
		slog.Warn("refused a caller", "reason", why)
	}
	conn.Close()
}

// Dismiss counts a worker's call that there is no room to hear, and closes its connection.
func (s *Service) Dismiss(caller Caller, why error) {
	s.Tally.add(calls.Count{Outcome: incident.Refused, Reason: why.Error()}, 1)
	caller.Close()
}

// Close ends the connection.
func (c Caller) Close() {
	c.conn.Close()
	c.worker.Close()
}

// Serve handles one connection to its end, which for a hand-off is the decoy's.
func (s *Service) Serve(ctx context.Context, caller Caller) {
	defer caller.Close()
	_ = caller.conn.SetDeadline(time.Now().Add(s.Plan.Deadlines.Stage))
	request, datagram, err := wire.Receive(caller.conn, wire.MaxOpeningBytes)
	if !request.GetAsk().GetLoan() {
		linux.CloseAll(datagram.Files...)
	}
	s.countUnsent(caller, request.GetAsk())
	switch {
	case err != nil:
	case request.GetHello() != nil:
		s.welcome(ctx, caller.target, caller.worker, request.GetHello(), caller.accepted)
	case isReport(request.GetAsk()):
		s.hearReports(ctx, caller, request.GetAsk(), datagram.Files)
	case request.GetAsk() != nil:
		s.answer(ctx, caller, request.GetAsk())
	default:
		err = errors.New("the first message is neither Hello nor Ask")
	}
	if err != nil && caller.worker.Alive() {
		slog.Warn("cannot serve a worker", "pid", caller.worker.PID, "error", err)
	}
}

// Close drops the workers' baselines. No Serve or Watch may be running.
func (s *Service) Close() {
	s.lending.Wait()
	s.loading.Wait()
	s.registry.close()
	for _, target := range s.Targets {
		target.newest.release()
	}
}
