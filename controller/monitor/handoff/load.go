package handoff

// This file does ahead of time all that a worker's hand-offs share. Whatever fails here would fail
// in each of them, so that worker's attempts are refused instead.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"kipper/controller/common/fault"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/worker"
	"kipper/controller/task/secrets"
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
	manifest, found, failure := s.check(entry)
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

func (s *Service) check(entry *registration) (manifest *wire.Manifest, found secrets.Found, _ *hindrance) {
	if failure := s.faultInHello(entry.hello); failure != nil {
		return nil, found, failure
	}
	var err error
	if entry.unaccepted, err = entry.worker.UnacceptedModules(entry.hello); err != nil {
		return nil, found, unreadable(err)
	}
	if manifest, err = entry.worker.ReadManifest(entry.hello); err != nil {
		return nil, found, unreadable(err)
	}
	if entry.files, err = entry.worker.MappedFiles(manifest); err != nil {
		return nil, found, unreadable(err)
	}
	// Reading a large configuration takes longer than a worker waits for its verdict.
	if entry.target.Secrets.LooksUnchanged() {
		entry.target.lastPass.Store(new(time.Now()))
	}
	fault.Reached("scan")
	if found, err = entry.target.Secrets.For(entry.hello.GetGeneration(), manifest); err != nil {
		// A worker keeps the credentials that it started with, whatever is cut from the files.
		return nil, found, &hindrance{error: err, cure: cureOfAFile, final: errors.Is(err, secrets.ErrTooMany)}
	}
	return manifest, found, nil
}

func (s *Service) faultInHello(hello *wire.Hello) *hindrance {
	if text := hello.GetFailure(); text != "" {
		return &hindrance{error: errors.New(text), cure: "mend that, then restart the server", final: true}
	}
	if needed := hello.GetPagesSize() >> 20; needed >= uint64(s.Config.Decoys.MemoryMB) {
		err := fmt.Errorf("the worker's baseline of %d MiB does not fit in a decoy's memory", needed)
		return &hindrance{error: err, cure: "raise decoys.memory_mb, then reload the controller", final: true}
	}
	return nil
}

func (s *Service) clean(ctx context.Context, entry *registration, manifest *wire.Manifest, found secrets.Found) *hindrance {
	sibling, done := entry.target.firstBaseline.await(entry.hello.GetGeneration(), found.Texts)
	defer func() { done(entry.baseline) }()
	var raw redact.RawBaseline
	if err := entry.worker.ReadBaseline(entry.hello, func(pages *io.SectionReader) (err error) {
		raw, err = redact.Copy(pages, manifest, sibling)
		return err
	}); err != nil {
		raw.Close()
		return unreadable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, s.Config.Deadlines.Stage.Duration)
	defer cancel()
	var err error
	if entry.baseline, err = s.Screen.Clean(ctx, raw, found); err != nil {
		return &hindrance{error: err, cure: "raise deadlines.stage if it was missed; else restart the server", mayPass: true}
	}
	return nil
}
