package redact

import (
	"context"
	"errors"
	"fmt"
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/prepare"
)

// Baseline is one that has been cleaned, with what redacting and verifying on top of it takes. It holds no key.
type Baseline struct {
	calls.Cleaned
	pages, erasures, index, texts *os.File
}

// Close frees it. It takes nil.
func (b *Baseline) Close() {
	if b != nil {
		linux.CloseAll(b.pages, b.erasures, b.index)
	}
}

// Clean takes over the pages, removes the secrets that are left in them, and has the keys indexed.
func (h Helpers) Clean(ctx context.Context, pages, manifest *os.File, found prepare.Found) (_ *Baseline, err error) {
	b := &Baseline{pages: pages, texts: found.Texts}
	defer func() {
		if err != nil {
			b.Close()
		}
	}()
	if b.erasures, err = linux.Memfd("erasures"); err != nil {
		return nil, err
	}
	if b.index, err = linux.Memfd("key-index"); err != nil {
		return nil, err
	}
	fault.SpoilBaseline(pages, manifest)
	if b.Cleaned, err = calls.Clean.Call(ctx, h.Redactor, ipc.None{}, manifest, b.texts, found.Honeytokens, pages, b.erasures); err != nil {
		return nil, fmt.Errorf("cleaning the baseline: %w", err)
	}
	if _, err = calls.IndexKeys.Call(ctx, h.Verifier, ipc.None{}, manifest, b.index); err != nil {
		return nil, fmt.Errorf("indexing the keys: %w", err)
	}
	return b, errors.Join(linux.Seal(pages), linux.Seal(b.erasures), linux.Seal(b.index))
}
