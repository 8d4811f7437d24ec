package handoff

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/admit"
)

// lend passes a request on to its source's decoy, or closes its files for production to answer. It does not wait.
func (s *Service) lend(ctx context.Context, target *Target, a attempt, files []*os.File) {
	decision := s.Gate.Judge(a.Attempt)
	if decision.Outcome != incident.Decoy || len(files) != 2 {
		s.refuseLoan(a, files, decision)
		return
	}
	held, isFirst, refusal := s.acquire(ctx, target, &a)
	switch {
	case refusal != "":
		s.refuseLoan(a, files, admit.Decision{Outcome: incident.Refused, Reason: refusal})
	case held.isOpen():
		held.pass(a, files, false)
	default:
		_ = wire.Acknowledge(files[0], s.Plan.Deadlines.Stage+s.Plan.Deadlines.Answer)
		s.lending.Go(func() {
			if isFirst {
				held.beginWithLoan(ctx, a, files)
			} else if <-held.settled; held.isOpen() {
				held.pass(a, files, false)
			} else {
				held.leave("")
				s.lend(ctx, target, a, files)
			}
		})
	}
}

func (s *Service) refuseLoan(a attempt, files []*os.File, decision admit.Decision) {
	// A request for a written file is no probe, and is an ordinary one if it is not lent.
	if linux.CloseAll(files...); a.ask.Patch != "" && decision.Outcome != incident.Decoy {
		s.joinAlone(&a)
		s.conclude(&a.record, decision.Outcome, decision.Reason)
	}
}

func (l *lease) beginWithLoan(ctx context.Context, a attempt, files []*os.File) {
	defer l.finish(ctx)
	stage, cancel := context.WithTimeout(ctx, l.Plan.Deadlines.Stage)
	defer cancel()
	l.decoy.Expect(l.source)
	if template := l.decoy.Template; template != nil {
		if err := l.keepImages(stage, template.File()); err != nil {
			l.refuseLoan(a, files, admit.Decision{Outcome: incident.Refused, Reason: err.Error()})
			l.leave("")
			return
		}
		// Copies do the work. The template itself waits for a hand-off, on a socket of the host's.
		l.decoy.Process.Kill()
		a.record.Honeytokens = template.Honeytokens
	}
	l.decoy.Restorer.Close()
	l.welcome(stage, nil)
	a.record.Decoy = l.decoy.Name()
	l.pass(a, files, true)
	time.AfterFunc(firstAnswerTime, l.target.Pool.Refill)
}

// pass ends the attempt's use of the lease.
func (l *lease) pass(a attempt, files []*os.File, isFirst bool) {
	defer l.leave("the request was lent")
	defer linux.CloseAll(files...)
	a.record.Method = incident.Lent
	loan := calls.Loan{
		Client: a.sockaddr, Local: a.ask.Local, TLS: a.ask.Tls, Proxied: l.Gate.IsShared(a.Attempt), Edited: a.ask.Edited,
		Source: a.Source, Server: a.record.Server, File: a.ask.File,
	}
	loan.Revisit = l.enter(&a, isFirst)
	if a.ask.Trap != nil {
		loan.Trap, loan.Place = a.record.Patch, int(a.ask.Trap.Place)
	}
	if a.record.ID = l.id; a.record.Returned != "" {
		l.Recorder.Add(a.record)
	}
	if traps := l.Traps.Load(); traps != nil {
		files = append(slices.Clip(files), traps.Book)
	}
	if err := l.visit.Lend(loan, files); errors.Is(err, syscall.EPIPE) {
		l.end(errors.New("the lending helper ended"))
	}
}
