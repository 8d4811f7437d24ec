package handoff

import (
	"context"
	"time"

	"kipper/controller/admit"
	"kipper/controller/incident"
	"kipper/controller/linux"
	"kipper/controller/wire"
)

// hearReports takes note of attempts that the worker has refused without waiting. In a flood it
// sends thousands a second on one connection.
func (s *Service) hearReports(ctx context.Context, caller Caller, ask *wire.Ask) {
	ctx, cancel := context.WithTimeout(ctx, s.Config.Deadlines.Stage.Duration)
	defer cancel()
	// Unlike a deadline, this lets what has been sent be read, and tells the worker to call again.
	_ = caller.conn.SetDeadline(time.Time{})
	defer context.AfterFunc(ctx, func() { _ = caller.conn.CloseRead() })()

	for ask.GetObstacle() != "" {
		record, attempt := s.describe(caller, ask)
		decision := s.Gate.Judge(attempt)
		s.count(&record, decision.Outcome, decision.Reason)
		if decision.Outcome != admit.Ignored {
			s.Recorder.AddIfRoomy(incident.Concluded(record))
		}
		request, datagram, _ := wire.Receive(caller.conn, wire.MaxOpeningBytes)
		linux.CloseAll(datagram.Files...)
		ask, caller.accepted = request.GetAsk(), time.Now()
	}
}
