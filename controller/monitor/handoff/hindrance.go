package handoff

// This file names what keeps a server's connections from moving, to the attempt and to the admin.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kipper/controller/common/incident"
	"kipper/controller/common/problem"
	"kipper/controller/common/wire"
)

const (
	maxReasonBytes  = 300
	cureOfAFile     = "put that file right, or take it out of the configuration that names it"
	cureOfADeadline = "raise deadlines.stage if it was missed; else restart the server"
)

// hindrance is why all hand-offs of a worker or of a server would fail.
type hindrance struct {
	error
	// cure serves if the error has no hint.
	cure string
	// mayPass marks one that a worker which is ending, or a busy moment, causes too. The admin
	// hears of it once it has happened twice.
	mayPass bool
	// final marks one that lasts as long as the worker.
	final bool
	// onlyMoving marks one that does not keep requests from being lent.
	onlyMoving bool
}

func unreadable(err error) *hindrance {
	return &hindrance{error: err, mayPass: true, cure: "restart the server; `kipper doctor` shows whether this host lets root read a process"}
}

// reason is what an attempt is recorded with.
func (h *hindrance) reason() string {
	return incident.Shorten(incident.Printable([]byte(strings.ReplaceAll(problem.Of("", h, "").Cause, "\n", "; "))), maxReasonBytes)
}

// unaccepted is nil in an audit, whose job is to try such modules.
func (s *Service) unaccepted(modules []string) *hindrance {
	if len(modules) == 0 || s.Options.Inspect != nil {
		return nil
	}
	return &hindrance{
		error: errors.New("accept_modules does not list " + strings.Join(modules, ", ")),
		cure:  "run `kipper audit`; if it is clean, list them in accept_modules of [[server]], then reload the controller", onlyMoving: true,
	}
}

// ofGeneration is what its load has shown so far.
func (s *Service) ofGeneration(g *generation) *hindrance {
	if failure := g.failure(); failure != nil || !isClosed(g.checked) {
		return failure
	}
	return s.unaccepted(g.unaccepted)
}

// ofCaller is what is known against a worker without waiting for its load.
func (s *Service) ofCaller(caller Caller, hello *wire.Hello) *hindrance {
	if g := s.registry.find(caller.target, caller.worker.PID, hello); g != nil {
		defer g.release()
		if isClosed(g.checked) {
			return s.ofGeneration(g)
		}
	}
	if fault := s.faultInHello(hello); fault != nil {
		return fault
	}
	modules, err := caller.worker.UnacceptedModules(hello)
	if err != nil {
		return unreadable(err)
	}
	return s.unaccepted(modules)
}

func (t *Target) ofPool() *hindrance {
	if err := t.Pool.Broken(); err != nil {
		return &hindrance{error: err, cure: cureOfAFile + "; `kipper doctor` checks the host"}
	}
	return nil
}

// review puts a server's hindrances on the list of problems, and takes off those that have gone.
func (s *Service) review(target *Target) {
	target.reviewing.Lock()
	defer target.reviewing.Unlock()
	generations, done := s.registry.of(target)
	defer done()
	name := target.Server.Name

	var found []*hindrance
	var problems []problem.Problem
	for _, g := range generations {
		if each := s.ofGeneration(g); g.isLasting(each) && each.onlyMoving && s.lends(g.hello) && isClosed(g.loaded) && g.template != nil {
			problems = append(problems, warning(name, "its requests are lent, and no connection moves", each))
		} else if g.isLasting(each) {
			found = append(found, each)
		} else if isClosed(g.loaded) && g.isLasting(g.templateFault) {
			problems = append(problems, warning(name, "its hand-offs are slow, as there is no template", g.templateFault))
		}
	}
	for _, each := range append(found, target.ofPool(), target.breaker.hindrance()) {
		if each != nil {
			problems = append(problems, problem.Of(name+" hand-offs", each, each.cure))
		}
	}
	if slices.ContainsFunc(generations, hasOlderAdapter) {
		problems = append(problems, problem.Problem{
			Subject: name, Warning: true,
			Cause: "it was built against an older hp.h, so its memory ownership is of the older, weaker kind",
			Cure:  fmt.Sprintf("rebuild the server with `kipper-servers rebuild %s`, then restart it", name),
		})
	}
	s.Problems.Set("server "+name, problems...)
}

func warning(server, effect string, cause *hindrance) problem.Problem {
	warned := problem.Of(server, fmt.Errorf("%s: %w", effect, cause), cause.cure)
	warned.Warning = true
	return warned
}

func (g *generation) isLasting(h *hindrance) bool {
	return h != nil && (!h.mayPass || !g.retried.IsZero())
}

func hasOlderAdapter(g *generation) bool {
	return g.hello.GetFailure() == "" && !g.hello.GetCurrentAdapter()
}
