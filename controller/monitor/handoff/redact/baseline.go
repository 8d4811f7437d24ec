package redact

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/task/secrets"
	"kipper/redaction"
)

// RawBaseline is a copy of what a worker sealed. Its pages have not been cleaned yet.
type RawBaseline struct {
	own           *os.File
	layout        redaction.Layout
	lender        *Lender
	threadPointer uint64
}

// Copy copies a worker's pages, less those that it can borrow. The lender may be nil.
func Copy(pages *io.SectionReader, manifest *wire.Manifest, lender *Lender) (raw RawBaseline, err error) {
	raw = RawBaseline{layout: redaction.Layout{Own: manifest.Ranges}, lender: lender, threadPointer: manifest.ThreadPointer}
	if raw.own, err = linux.Memfd("baseline"); err != nil {
		return raw, err
	}
	if lender == nil {
		_, err = io.CopyN(raw.own, pages, pages.Size())
	} else {
		raw.layout, err = redaction.Difference(manifest.Ranges, pages, lender.ranges, lender.mapped["pages"], raw.own)
	}
	return raw, err
}

// Close is for one that is not passed to Clean.
func (r RawBaseline) Close() { r.own.Close() }

// Baseline is a worker's baseline, cleaned and then made read-only.
type Baseline struct {
	// files are its own pages, the texts that were replaced, and any sibling's pages.
	files   []*os.File
	layout  redaction.Layout
	secrets redaction.Secrets
	canary  redaction.Replacement
	// Honeytokens are the false credentials that it now holds.
	Honeytokens []string
}

// Secrets are what was removed from it, beside texts.
func (b *Baseline) Secrets() redaction.Secrets { return b.secrets }

// Close frees it.
func (b *Baseline) Close() { linux.CloseAll(b.files...) }

// Clean takes over a raw baseline and removes the secrets that are left in it.
func (s *Screen) Clean(ctx context.Context, raw RawBaseline, found secrets.Found) (_ *Baseline, err error) {
	baseline := &Baseline{files: []*os.File{raw.own}, layout: raw.layout, secrets: found.Secrets}
	defer func() {
		if err != nil {
			baseline.Close()
			err = fmt.Errorf("cleaning the baseline: %w", err)
		}
	}()
	fault.SpoilBaseline(raw.own)
	cleaned, err := cleanMethod.Call(ctx, s.redactor, cleanJob{raw.layout.Own, raw.threadPointer, found.Secrets}, raw.own, found.Texts)
	if err != nil {
		return nil, err
	}
	if err := linux.Seal(raw.own); err != nil {
		return nil, err
	}
	shared := []*os.File{found.Texts}
	if raw.lender != nil {
		shared = append(shared, raw.lender.pages)
	}
	for _, file := range shared {
		reopened, err := os.Open(linux.PathOf(file))
		if err != nil {
			return nil, err
		}
		baseline.files = append(baseline.files, reopened)
	}
	baseline.canary = cleaned.Canary
	for _, text := range cleaned.Placed {
		if found.Honeytokens[string(text)] {
			baseline.Honeytokens = append(baseline.Honeytokens, string(text))
		}
	}
	return baseline, nil
}

// Lender is a whole, cleaned baseline that others can borrow pages from.
type Lender struct {
	pages  *os.File
	mapped mappings
	ranges []uint64
}

// Lend is for a baseline that has borrowed nothing. After an error it returns nil, and others are copied whole.
func (b *Baseline) Lend() *Lender {
	pages, err := os.Open(linux.PathOf(b.files[0]))
	if err != nil {
		return nil
	}
	lender := &Lender{pages, mappings{}, b.layout.Own}
	if lender.mapped.add("pages", pages, unix.PROT_READ) != nil {
		lender.Close()
		return nil
	}
	return lender
}

// Close frees it. Baselines that have borrowed from it stay whole.
func (l *Lender) Close() {
	if l != nil {
		l.mapped.close()
		l.pages.Close()
	}
}
