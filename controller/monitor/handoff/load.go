package handoff

// This file does ahead of time all that a worker's hand-offs share. Whatever fails here would fail
// in each of them, so that worker's attempts are refused instead.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"kipper/controller/common/fault"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/prepare"
	"kipper/controller/monitor/worker"
)

// enrol returns the worker's entry, whose load may have only just begun. Release the result.
func (s *Service) enrol(ctx context.Context, target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) (*registration, error) {
	entry, isNew, err := s.registry.acquire(target, of, hello, sealed)
	if isNew {
		entry.use()
		s.loading.Go(func() {
			defer entry.release()
			s.load(ctx, entry)
			s.review(target)
		})
	}
	return entry, err
}

// welcome gets ready for a worker's first hand-off.
func (s *Service) welcome(ctx context.Context, target *Target, of *worker.Worker, hello *wire.Hello, sealed time.Time) error {
	if target.Pool == nil {
		return nil
	}
	entry, err := s.enrol(ctx, target, of, hello, sealed)
	if err != nil {
		return err
	}
	defer entry.release()
	<-entry.loaded
	entry.prepare()
	return nil
}

// prepare has a CRIU wait for the worker's next child, and decoys built with its libraries.
func (r *registration) prepare() {
	if !isClosed(r.loaded) || r.loadFault != nil {
		return
	}
	r.target.Dumper.Prepare(r.worker)
	// Hand-offs work without it, as each decoy then gets its own copy.
	if err := r.target.Pool.Expect(r.files, r.worker.Started); err != nil {
		slog.Warn("cannot prepare for a worker", "pid", r.worker.PID, "error", err)
	}
	r.prepared.Store(true)
}

// load has a quick half, for which an attempt may wait, and a slow half that copies the baseline.
func (s *Service) load(ctx context.Context, entry *registration) {
	defer close(entry.loaded)
	var found prepare.Found
	manifest, failure := s.manifestOf(entry)
	if failure == nil {
		defer manifest.Close()
		found, failure = s.check(ctx, entry, manifest)
	}
	entry.checkFault, entry.loadFault = failure, failure
	if failure == nil {
		entry.target.lastPass.Store(new(time.Now()))
	} else if !failure.mayPass {
		entry.target.lastPass.Store(nil)
	}
	close(entry.checked)
	if failure == nil {
		entry.loadFault = s.clean(ctx, entry, manifest, found)
	}
}

func (s *Service) manifestOf(entry *registration) (*os.File, *hindrance) {
	if failure := s.faultInHello(entry.hello); failure != nil {
		return nil, failure
	}
	manifest, err := entry.worker.CopyManifest(entry.hello)
	if err != nil {
		return nil, unreadable(err)
	}
	return manifest, nil
}

func (s *Service) check(ctx context.Context, entry *registration, manifest *os.File) (found prepare.Found, _ *hindrance) {
	var err error
	if entry.unaccepted, err = entry.worker.UnacceptedModules(entry.hello); err != nil {
		return found, unreadable(err)
	}
	describing, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.Stage)
	defer cancel()
	described, err := s.Redaction.Describe(describing, manifest)
	if err != nil {
		return found, unreadable(err)
	}
	if entry.files, err = entry.worker.MappedFiles(described.FileStarts); err != nil {
		return found, unreadable(err)
	}
	// Reading a large configuration takes longer than a worker waits for its verdict.
	if entry.target.Prepare.LooksUnchanged() {
		entry.target.lastPass.Store(new(time.Now()))
	}
	fault.Reached("scan")
	if found, err = entry.target.Prepare.For(ctx, entry.hello.GetGeneration(), described.Environment, manifest); err != nil {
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

func (s *Service) clean(ctx context.Context, entry *registration, manifest *os.File, found prepare.Found) *hindrance {
	copyRaw := func(to *os.File) error { return entry.worker.CopyBaseline(to, entry.hello) }
	var err error
	entry.baseline, err = entry.target.firstBaseline.cleanBeside(entry.hello.GetGeneration(), found.Texts,
		func(sibling *redact.Baseline) (*redact.Baseline, error) {
			ctx, cancel := context.WithTimeout(ctx, s.Plan.Deadlines.Stage)
			defer cancel()
			return s.Redaction.Clean(ctx, copyRaw, manifest, found, sibling)
		})
	if err != nil {
		return &hindrance{error: err, cure: "raise deadlines.stage if it was missed; else restart the server", mayPass: true}
	}
	return nil
}
