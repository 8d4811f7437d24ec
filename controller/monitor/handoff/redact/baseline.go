package redact

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/prepare"
)

// Baseline is a worker's baseline, cleaned and then made read-only.
type Baseline struct {
	calls.Cleaned
	// files are its own pages, the texts that were replaced, and any sibling's pages.
	files []*os.File
}

// Close frees it. It takes nil.
func (b *Baseline) Close() {
	if b != nil {
		linux.CloseAll(b.files...)
	}
}

// Reopen returns the same baseline, to be closed on its own.
func (b *Baseline) Reopen() (*Baseline, error) {
	reopened := &Baseline{Cleaned: b.Cleaned}
	for _, file := range b.files {
		file, err := os.Open(linux.PathOf(file))
		if err != nil {
			reopened.Close()
			return nil, err
		}
		reopened.files = append(reopened.files, file)
	}
	return reopened, nil
}

// Clean removes the secrets that are left in the pages that copyRaw writes. With a sibling, which has
// borrowed nothing itself, only the pages that differ from that one's are kept.
func (h Helpers) Clean(
	ctx context.Context, copyRaw func(to *os.File) error, manifest *os.File, found prepare.Found, sibling *Baseline,
) (*Baseline, error) {
	own, err := linux.Memfd("baseline")
	if err != nil {
		return nil, err
	}
	defer own.Close()
	made := Baseline{files: []*os.File{own, found.Texts}}
	var layout json.RawMessage
	if sibling == nil {
		err = copyRaw(own)
	} else {
		made.files = append(made.files, sibling.files[0])
		layout, err = h.copyDifference(ctx, copyRaw, manifest, sibling, own)
	}
	if err != nil {
		return nil, err
	}
	fault.SpoilBaseline(own)
	if made.Cleaned, err = calls.Clean.Call(ctx, h.Redactor, layout, manifest, found.Texts, found.Honeytokens, own); err != nil {
		return nil, fmt.Errorf("cleaning the baseline: %w", err)
	}
	if err := linux.Seal(own); err != nil {
		return nil, err
	}
	return made.Reopen()
}

// copyDifference streams the pages to the redactor, as the memory for a whole copy would cost several times as much.
func (h Helpers) copyDifference(
	ctx context.Context, copyRaw func(to *os.File) error, manifest *os.File, sibling *Baseline, own *os.File,
) (json.RawMessage, error) {
	in, out, err := linux.FilePair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	if err != nil {
		return nil, err
	}
	copied := make(chan error, 1)
	go func() {
		defer in.Close()
		copied <- copyRaw(in)
	}()
	layout, err := calls.Compare.Call(ctx, h.Redactor, sibling.Baseline, manifest, out, sibling.files[0], own)
	linux.CloseAll(in, out)
	return layout, cmp.Or(err, <-copied)
}
