package handoff

import (
	"context"
	"os"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/admit"
)

// A worker's count is believed up to this, so that no sum overflows.
const maxUnsent = 1 << 30

// countUnsent counts the earlier attempts of which the worker could send nothing but their number.
func (s *Service) countUnsent(caller Caller, ask *wire.Ask) {
	if count := int64(min(ask.GetUnsent(), maxUnsent)); count > 0 {
		const reason = "the controller was too far behind to be told"
		s.Tally.add(calls.Count{Server: caller.target.Server.Name, Patch: otherPatch, Outcome: incident.Refused, Reason: reason}, count)
	}
}

func isReport(ask *wire.Ask) bool { return ask.GetObstacle() != "" || ask.GetLoan() }

// hearReports takes attempts for which the worker does not wait: loans, and those that it has refused. In a
// flood it sends thousands a second on one connection.
func (s *Service) hearReports(ctx context.Context, caller Caller, ask *wire.Ask, files []*os.File) {
	hearing, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.Stage)
	defer cancel()
	// Unlike a deadline, this lets what has been sent be read, and tells the worker to call again.
	_ = caller.conn.SetDeadline(time.Time{})
	defer context.AfterFunc(hearing, func() { _ = caller.conn.CloseRead() })()

	// A report lists no modules, so only a failed worker can be known by one.
	if ask.Worker.GetFailure() != "" {
		s.welcome(ctx, caller.target, caller.worker, ask.Worker, caller.worker.Started)
	}
	// A source that is not flooding has a connection of its own, and must be recorded in any flood.
	store := s.Recorder.Add
	for ; isReport(ask); store = s.Recorder.AddIfRoomy {
		if failure := ask.Worker.GetFailure(); failure != "" {
			ask.Obstacle = failure
		}
		if a := s.describe(caller, ask); a.Trapped && plan.Crawler.Contain(a.Peer) {
			// It is checking what the site really has there.
			linux.CloseAll(files...)
		} else if ask.Loan {
			s.lend(ctx, caller.target, a, files)
		} else {
			decision := s.Gate.Judge(a.Attempt)
			if s.count(&a.record, decision.Outcome, decision.Reason); decision.Outcome != admit.Ignored {
				s.joinAlone(&a)
				store(a.record)
			}
		}
		request, datagram, _ := wire.Receive(caller.conn, wire.MaxOpeningBytes)
		if ask, files, caller.accepted = request.GetAsk(), datagram.Files, time.Now(); !ask.GetLoan() {
			linux.CloseAll(files...)
		}
		s.countUnsent(caller, ask)
	}
}
