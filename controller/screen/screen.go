// Package screen has a dump redacted and then verified, each by a helper without privileges.
// Only it can make the Verified that a restore needs.
package screen

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/fault"
	"kipper/controller/privsep"
	"kipper/controller/worker"
	"kipper/redaction"
)

// ErrLeak means that redaction has failed. Hand-offs must stop until an admin has looked.
var ErrLeak = errors.New("the verifier found key material in a redacted image")

// Screen is the two helpers. They have different uids, so neither can change the other's work.
type Screen struct {
	redactor, verifier *privsep.Helper
	unredacted         bool
}

// Start starts the helpers as firstUID and the next uid. Unredacted is for measurements on a demo
// site: whole dumps are then restored, and nothing is verified.
func Start(firstUID int, unredacted bool) (*Screen, error) {
	redactor, err := privsep.Start("redactor", firstUID)
	if err != nil {
		return nil, err
	}
	verifier, err := privsep.Start("verifier", firstUID+1)
	if err != nil {
		redactor.Close()
		return nil, err
	}
	return &Screen{redactor, verifier, unredacted}, nil
}

// Close ends the helpers.
func (s *Screen) Close() {
	s.redactor.Close()
	s.verifier.Close()
}

// Baseline is a worker's baseline, cleaned and then made read-only.
type Baseline struct {
	pages   *os.File
	ranges  []uint64
	secrets redaction.Secrets
	canary  redaction.Replacement
	// Honeytokens are the false credentials that it now holds.
	Honeytokens []string
}

// Secrets are what was removed from it.
func (b *Baseline) Secrets() redaction.Secrets { return b.secrets }

// Close frees it.
func (b *Baseline) Close() { b.pages.Close() }

// Clean takes over a worker's baseline and removes the secrets that are left in it.
func (s *Screen) Clean(ctx context.Context, raw *worker.Baseline, secrets redaction.Secrets) (*Baseline, error) {
	fault.SpoilBaseline(raw.Pages)
	manifest := raw.Manifest
	cleaned, err := cleanMethod.Call(ctx, s.redactor, cleanJob{manifest.Ranges, manifest.ThreadPointer, secrets}, raw.Pages)
	if err == nil {
		_, err = unix.FcntlInt(raw.Pages.Fd(), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		raw.Pages.Close()
		return nil, fmt.Errorf("cleaning the baseline: %w", err)
	}
	baseline := &Baseline{pages: raw.Pages, ranges: manifest.Ranges, secrets: secrets, canary: cleaned.Canary}
	for i, text := range secrets.Texts {
		if i < len(cleaned.Replaced) && cleaned.Replaced[i] > 0 {
			baseline.Honeytokens = append(baseline.Honeytokens, string(text.New))
		}
	}
	return baseline, nil
}
