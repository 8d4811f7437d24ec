package handoff

// This file does ahead of time all that a generation's hand-offs share. Whatever fails here would fail
// in each of them, so its workers' attempts are refused instead.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/worker"
)

// enrol returns the worker's generation, whose load may have only just begun. Release the result.
func (s *Service) enrol(ctx context.Context, target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) *generation {
	g, isNew := s.registry.acquire(target, of, hello, sealed)
	if isNew {
		g.use()
		source, _ := of.Reopen()
		s.loading.Go(func() {
			defer g.release()
			s.load(ctx, g, source)
			s.review(target)
		})
	}
	return g
}

// welcome gets ready for a worker's first hand-off.
func (s *Service) welcome(ctx context.Context, target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) {
	if target.Pool == nil {
		return
	}
	g := s.enrol(ctx, target, of, hello, sealed)
	defer g.release()
	if <-g.loaded; g.loadFault == nil {
		target.Dumper.Prepare(of)
	}
}

// load has a quick half, for which an attempt may wait, and a slow half that cleans the baseline.
func (s *Service) load(ctx context.Context, g *generation, source *worker.Worker) {
	read, failure := s.read(ctx, g, source)
	defer read.close()
	var found prepare.Found
	if failure == nil {
		found, failure = s.check(ctx, g, read)
	}
	g.checkFault, g.loadFault = failure, failure
	if failure == nil {
		g.target.lastPass.Store(new(time.Now()))
	} else if !failure.mayPass {
		g.target.lastPass.Store(nil)
	}
	close(g.checked)
	if failure == nil {
		g.loadFault = s.clean(ctx, g, &read, found)
	}
	if g.loadFault == nil && s.wantsTemplate(g) {
		g.templateFault = s.makeTemplate(ctx, g, read)
	}
	close(g.loaded)
	if g.loadFault == nil {
		g.target.adopt(g)
	}
}

// reading is what a task has read of a baseline.
type reading struct {
	calls.Baseline
	manifest, pages *os.File
	parked          linux.Process
}

func (r *reading) close() { linux.CloseAll(r.manifest, r.pages, r.parked.File) }

// read takes over the source. If that worker ends meanwhile, another of its generation will do.
func (s *Service) read(ctx context.Context, g *generation, source *worker.Worker) (read reading, failure *hindrance) {
	ctx, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.Stage)
	defer cancel()
	if source == nil {
		return read, unreadable(errors.New("the worker has ended"))
	}
	defer source.Close()
	if failure := s.faultInHello(g.hello); failure != nil {
		return read, failure
	}
	var files []*os.File
	var err error
	if g.unaccepted, err = source.UnacceptedModules(g.hello); err == nil {
		asked := calls.Reading{Server: source.Server.Server, PID: source.PID, Hello: g.hello}
		read.Baseline, files, err = child.FetchFromTask(ctx, calls.ReadBaseline, asked, source.File)
	}
	if err != nil && ctx.Err() == nil && !source.Alive() {
		return s.read(ctx, g, s.registry.anyWorkerOf(g))
	} else if err != nil {
		return read, unreadable(err)
	}
	read.manifest, read.pages, g.files = files[0], files[1], read.Files
	for i := range g.files {
		g.files[i].Content = files[2+i]
	}
	if read.TemplatePID != 0 {
		read.parked = linux.Process{PID: read.TemplatePID, File: files[len(files)-1]}
	}
	return read, nil
}

func (s *Service) check(ctx context.Context, g *generation, read reading) (prepare.Found, *hindrance) {
	// Reading a large configuration takes longer than a worker waits for its verdict.
	if g.target.Prepare.LooksUnchanged() {
		g.target.lastPass.Store(new(time.Now()))
	}
	g.isRead.Store(true)
	fault.Reached("scan")
	found, err := g.target.Prepare.For(ctx, g.hello.GetGeneration(), read.Environment, read.manifest)
	if err != nil {
		// A worker keeps the credentials that it started with, whatever is cut from the files.
		_, final := errors.AsType[prepare.TooMany](err)
		return found, &hindrance{error: err, cure: cureOfAFile, final: final}
	}
	return found, nil
}

func (s *Service) faultInHello(hello *wire.Hello) *hindrance {
	if text := hello.GetFailure(); text != "" {
		return &hindrance{error: errors.New(text), cure: "mend that, then restart the server", final: true}
	}
	if needed := hello.GetPagesSize() >> 20; needed >= uint64(s.Plan.Decoys.MemoryMB) {
		err := fmt.Errorf("the worker's baseline of %d MiB does not fit in a decoy's memory", needed)
		return &hindrance{error: err, cure: "raise decoys.memory_mb, then reload the controller", final: true}
	}
	return nil
}

func (s *Service) clean(ctx context.Context, g *generation, read *reading, found prepare.Found) *hindrance {
	ctx, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.Stage)
	defer cancel()
	var err error
	g.baseline, err = s.Redaction.Clean(ctx, read.pages, read.manifest, found)
	if read.pages = nil; s.Options.Inspect != nil {
		g.manifest, read.manifest = read.manifest, nil
	}
	if err != nil {
		return &hindrance{error: err, cure: cureOfADeadline, mayPass: true}
	}
	return nil
}
