package handoff

import (
	"context"
	"errors"
	"fmt"
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/confine"
	"kipper/controller/monitor/handoff/redact"
	"kipper/redaction/bypass"
)

// needsWholeDumps is true of an audit and of a measurement without redaction. Only a checkpoint gives those.
func (s *Service) needsWholeDumps() bool { return bypass.On || s.Options.Inspect != nil }

func (s *Service) lends(hello *wire.Hello) bool {
	return s.Plan.Admission.Lend && s.Plan.Mode == plan.Decoy && hello.GetLends() && !s.needsWholeDumps()
}

func (s *Service) wantsTemplate(g *generation) bool {
	return (s.Plan.Decoys.Handoff == incident.Prepared || s.lends(g.hello)) && !s.needsWholeDumps() && g.hello.CurrentAdapter && sharesBaseline(g.hello)
}

// makeTemplate has the generation's parked process dumped, redacted and verified, as a checkpoint's child is.
func (s *Service) makeTemplate(ctx context.Context, g *generation, read reading) *hindrance {
	if read.TemplatePID == 0 {
		return &hindrance{error: errors.New("the server's hp-template process has ended"), cure: "reload the server", final: true}
	}
	ctx, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.ContainerStart)
	defer cancel()
	dir, err := criu.NewImagesDir()
	if err == nil {
		g.template, err = s.dumpTemplate(ctx, g, read, dir)
	}
	if err == nil {
		return nil
	}
	dir.Close()
	isLeak := errors.Is(err, redact.ErrLeak)
	if isLeak {
		s.Alarm.Raise(fmt.Sprintf("the template of %s: %v", g.target.Server.Name, err))
	}
	return &hindrance{error: err, cure: cureOfADeadline, mayPass: !isLeak, final: isLeak}
}

func (s *Service) dumpTemplate(ctx context.Context, g *generation, read reading, dir *os.File) (*decoy.Template, error) {
	raw, err := g.target.Dumper.Dump(ctx, &read.parked, g.target.Server, g.files)
	if err != nil {
		return nil, err
	}
	defer raw.Close()
	job := calls.Redaction{Parked: read.Template, Policy: confine.Policy(g.target.Server, g.files, s.Plan)}
	redacted, err := s.Redaction.Images(ctx, g.baseline, job, raw, dir)
	if err != nil {
		return nil, err
	}
	verified, err := s.Redaction.Verify(ctx, redacted)
	if err != nil {
		return nil, err
	}
	return &decoy.Template{Verified: verified, Spawns: s.lends(g.hello), Honeytokens: g.baseline.Honeytokens}, nil
}
