package redact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/dump"
	"kipper/redaction"
)

// The helpers wait through the dump, the redaction and the verification.
const stagesOfAScreening = 3

// Screening is the making of one decoy's images. Call Redact and then Verify, or else Abandon.
type Screening struct {
	dir        *os.File
	keys       [][]byte
	unredacted bool
	redactor   *cued[redaction.Result]
	verifier   *cued[report]
	lendErr    error

	// sizes is set once the redactor has finished, and can no longer change the images.
	sizes  map[string]int64
	result redaction.Result
}

// Begin has both helpers get ready while the dump runs. The images go into the empty directory dir.
func (s *Screen) Begin(
	stageLimit time.Duration, baseline *Baseline, parked *wire.Parked, policy redaction.Policy, dir *os.File,
) *Screening {
	fault.SpoilPolicy(policy.Files)
	job := redaction.Job{
		Baseline: baseline.layout, Keep: parked.Keep, WordAddress: parked.WordAddress,
		Canary: baseline.canary, Policy: policy, Unredacted: s.unredacted,
	}
	if s.unredacted {
		job.Canary = redaction.Replacement{}
	}
	screening := &Screening{dir: dir, keys: baseline.secrets.Keys, unredacted: s.unredacted}
	screening.lendErr = errors.Join(os.Chown(linux.PathOf(dir), s.redactor.UID, 0), letRead(dir))
	limit := stagesOfAScreening * stageLimit
	screening.redactor = startCued(limit, redactMethod, s.redactor, job, append([]*os.File{dir}, baseline.files...)...)
	screening.verifier = startCued(limit, verifyMethod, s.verifier, screening.keys)
	return screening
}

// letRead opens a directory to whoever is handed its descriptor. No path leads to it.
func letRead(dir *os.File) error { return os.Chmod(linux.PathOf(dir), 0o755) }

// Abandon lets the helpers go.
func (s *Screening) Abandon() {
	s.redactor.abandon()
	s.verifier.abandon()
}

// Redact writes the decoy's images. After an error the screening is over.
func (s *Screening) Redact(ctx context.Context, raw dump.Raw) error {
	fault.SpoilDump(linux.PathOf(raw.Dir()))
	err := errors.Join(s.lendErr, letRead(raw.Dir()))
	if err == nil {
		s.result, err = s.redactor.finish(ctx, raw.Dir())
	}
	if err == nil {
		fault.SpoilRedaction(linux.PathOf(s.dir), s.keys)
		s.sizes, err = freeze(s.dir)
	}
	if err != nil {
		s.Abandon()
	}
	return err
}

// freeze makes a tmpfs read-only and returns each file's size. The kernel refuses while anyone
// still has a file open for writing.
func freeze(dir *os.File) (map[string]int64, error) {
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(int(dir.Fd()), "", unix.AT_EMPTY_PATH, readOnly); err != nil {
		return nil, fmt.Errorf("making the images read-only: %w", err)
	}
	entries, err := os.ReadDir(linux.PathOf(dir))
	sizes := map[string]int64{}
	for _, entry := range entries {
		var facts unix.Stat_t
		err := unix.Fstatat(int(dir.Fd()), entry.Name(), &facts, unix.AT_SYMLINK_NOFOLLOW)
		if err != nil || facts.Mode&unix.S_IFMT != unix.S_IFREG {
			return nil, fmt.Errorf("the image %q is not a plain file", entry.Name())
		}
		sizes[entry.Name()] = facts.Size
	}
	return sizes, err
}

// Verified is images that may be restored.
type Verified struct {
	dir    *os.File
	result redaction.Result
}

// Dir is their directory.
func (v Verified) Dir() *os.File { return v.dir }

// Result is what the redactor said of them.
func (v Verified) Result() redaction.Result { return v.result }

// Verify searches every byte of every image for the worker's keys.
func (s *Screening) Verify(ctx context.Context) (Verified, error) {
	defer s.Abandon()
	if s.sizes == nil {
		return Verified{}, errors.New("the images have not been redacted")
	}
	if s.unredacted {
		return Verified{s.dir, s.result}, nil
	}
	report, err := s.verifier.finish(ctx, s.dir)
	if err != nil {
		return Verified{}, err
	}
	if report.File != "" {
		return Verified{}, fmt.Errorf("%w: key %d, at byte %d of %s", ErrLeak, report.Hit.Secret, report.Hit.Offset, report.File)
	}
	for name, size := range s.sizes {
		if report.Scanned[name] != size {
			return Verified{}, fmt.Errorf("the verifier read %d of the %d bytes of %s", report.Scanned[name], size, name)
		}
	}
	return Verified{s.dir, s.result}, nil
}
