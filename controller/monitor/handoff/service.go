// Package handoff is the one place that puts the stages in order.
package handoff

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/admit"
	"kipper/controller/monitor/handoff/dump"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/problem"
	"kipper/controller/monitor/reexec"
	"kipper/controller/monitor/worker"
	"kipper/controller/recorder/store"
	"kipper/controller/recorder/timeline"
	"kipper/controller/task/secrets"
	"kipper/redaction"
)

// Target is one server and what serves it.
type Target struct {
	Server  *worker.Server
	Pool    *decoy.Pool
	Dumper  *dump.Dumper
	Secrets *secrets.Finder
	Reexec  *reexec.Scheduler

	// lastPass is when a worker last passed its check, unless one has failed since.
	lastPass      atomic.Pointer[time.Time]
	breaker       breaker
	reviewing     sync.Mutex
	firstBaseline firstBaseline
}

// Options are for the commands that run a controller, and are not in the configuration file.
type Options struct {
	// KeepImages, if set, is a folder that gets a copy of each incident's verified images.
	KeepImages string
	// Unredacted restores whole dumps.
	Unredacted bool
	// Inspect, if set, is shown each hand-off just before its restore.
	Inspect func(Inspection)
	// NeedsDecoys makes it an error to start while no decoy can be built.
	NeedsDecoys bool
	// Ready, if set, is called once the controller is listening.
	Ready func()
}

// Inspection is all that an audit looks at. It is valid until Inspect returns.
type Inspection struct {
	// Raw is the whole dump, Images what will be restored, and Root the decoy's file system.
	Raw, Images, Root *os.File
	Secrets           redaction.Secrets
	Site              decoy.Built
}

// Service answers workers.
type Service struct {
	Config   *config.Config
	Options  Options
	Targets  []*Target
	Gate     *admit.Gate
	Alarm    *admit.Alarm
	Screen   *redact.Screen
	Recorder *store.Writer
	// Gatherer is nil in observe mode.
	Gatherer *timeline.Gatherer
	// Concluded, if set, is shown each attempt that has its outcome.
	Concluded func(incident.Incident)
	// Unsent, if set, is told of attempts that a server's worker could only count.
	Unsent func(server string, count int64)
	Tally  Tally
	Tests  Tests
	// Problems is for every part of the controller.
	Problems problem.Board

	registry    registry
	loading     sync.WaitGroup
	strangerLog sync.Mutex
	lastLogged  time.Time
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
	for _, target := range s.Targets {
		if target.Server == caller.Server {
			return Caller{conn, caller, target, accepted}, true
		}
	}
	panic("the worker's server is not a target")
}

// TurnAway counts a caller that is not known to be a worker, and closes its connection.
func (s *Service) TurnAway(conn *net.UnixConn, why error) {
	s.Tally.count("stranger", "")
	s.logStranger(why)
	conn.Close()
}

// Dismiss counts a worker's call that there is no room to hear, and closes its connection.
func (s *Service) Dismiss(caller Caller, why error) {
	s.Tally.count(incident.Refused, why.Error())
	caller.Close()
}

// Any local user can connect, and must not be able to fill the log.
func (s *Service) logStranger(err error) {
	s.strangerLog.Lock()
	defer s.strangerLog.Unlock()
	if time.Since(s.lastLogged) > time.Second {
		s.lastLogged = time.Now()
		slog.Warn("refused a caller", "reason", err)
	}
}

// Close ends the connection.
func (c Caller) Close() {
	c.conn.Close()
	c.worker.Close()
}

// hasHungUp reports whether the worker has stopped waiting for a verdict.
func (c Caller) hasHungUp() (hungUp bool) {
	err := linux.Control(c.conn, func(socket int) error {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLRDHUP}}, 0)
		hungUp = err == nil && ready > 0
		return nil
	})
	return hungUp || err != nil
}

// Serve handles one connection to its end, which for a hand-off is the decoy's.
func (s *Service) Serve(ctx context.Context, caller Caller) {
	defer caller.Close()
	_ = caller.conn.SetDeadline(time.Now().Add(s.Config.Deadlines.Stage.Duration))
	request, datagram, err := wire.Receive(caller.conn, wire.MaxOpeningBytes)
	linux.CloseAll(datagram.Files...)
	s.countUnsent(caller, request.GetAsk())
	switch {
	case err != nil:
	case request.GetHello() != nil:
		err = s.welcome(ctx, caller.target, caller.worker, request.GetHello(), caller.accepted)
	case request.GetAsk().GetObstacle() != "":
		s.hearReports(ctx, caller, request.GetAsk())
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
	s.loading.Wait()
	s.registry.close()
	for _, target := range s.Targets {
		target.firstBaseline.close()
	}
}
