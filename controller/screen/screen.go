// Package screen has a dump redacted and then verified, each by a helper without privileges.
// Only it can make the Verified that a restore needs.
package screen

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/dump"
	"kipper/controller/fault"
	"kipper/controller/linux"
	"kipper/controller/privsep"
	"kipper/controller/wire"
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

// Redacted is images that the redactor can no longer change.
type Redacted struct {
	dir    *os.File
	sizes  map[string]int64
	keys   [][]byte
	result redaction.Result
}

// Redact writes a decoy's images into the empty directory dir.
func (s *Screen) Redact(
	ctx context.Context, raw dump.Raw, baseline *Baseline, parked *wire.Parked, policy redaction.Policy, dir *os.File,
) (Redacted, error) {
	fault.SpoilDump(linux.PathOf(raw.Dir()), policy.Files)
	if _, err := giveTo(s.redactor.UID, raw.Dir()); err != nil {
		return Redacted{}, err
	}
	if _, err := giveTo(s.redactor.UID, dir); err != nil {
		return Redacted{}, err
	}
	job := redaction.Job{
		Baseline: baseline.ranges, Keep: parked.Keep, WordAddress: parked.WordAddress,
		Canary: baseline.canary, Texts: baseline.secrets.Texts, Policy: policy, Unredacted: s.unredacted,
	}
	if s.unredacted {
		job.Canary, job.Texts = redaction.Replacement{}, nil
	}
	result, err := redactMethod.Call(ctx, s.redactor, job, raw.Dir(), baseline.pages, dir)
	if err != nil {
		return Redacted{}, err
	}
	fault.SpoilRedaction(linux.PathOf(dir), baseline.secrets.Keys)
	sizes, err := giveTo(0, dir)
	return Redacted{dir, sizes, baseline.secrets.Keys, result}, err
}

// giveTo makes uid the only one who can write in the directory, and returns each file's size.
// Others can read it, but only through a descriptor that they were handed.
func giveTo(uid int, dir *os.File) (map[string]int64, error) {
	path := linux.PathOf(dir)
	if err := errors.Join(os.Chown(path, uid, 0), os.Chmod(path, 0o755)); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	sizes := map[string]int64{}
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() {
			return nil, fmt.Errorf("the image %q is not a plain file", entry.Name())
		}
		sizes[entry.Name()] = info.Size()
		if err := os.Lchown(filepath.Join(path, entry.Name()), uid, 0); err != nil {
			return nil, err
		}
	}
	return sizes, err
}

// Verified is images that may be restored.
type Verified struct{ images Redacted }

// Dir is their directory.
func (v Verified) Dir() *os.File { return v.images.dir }

// Result is what the redactor said of them.
func (v Verified) Result() redaction.Result { return v.images.result }

// Verify searches every byte of every image for the worker's keys.
func (s *Screen) Verify(ctx context.Context, images Redacted) (Verified, error) {
	if s.unredacted {
		return Verified{images}, nil
	}
	report, err := verifyMethod.Call(ctx, s.verifier, images.keys, images.dir)
	if err != nil {
		return Verified{}, err
	}
	if report.File != "" {
		return Verified{}, fmt.Errorf("%w: key %d, at byte %d of %s", ErrLeak, report.Hit.Secret, report.Hit.Offset, report.File)
	}
	for name, size := range images.sizes {
		if report.Scanned[name] != size {
			return Verified{}, fmt.Errorf("the verifier read %d of the %d bytes of %s", report.Scanned[name], size, name)
		}
	}
	return Verified{images}, nil
}
