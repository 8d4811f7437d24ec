package redact

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/handoff/dump"
	"kipper/redaction/bypass"
)

// The helpers wait through the dump, the redaction and the verification.
const stagesWaited = 3

// Images is the making of one decoy's images. Call Redact and then Verify, or else Abandon.
type Images struct {
	dir, manifest *os.File
	redactor      *earlyCall[calls.Redacted]
	verifier      *earlyCall[calls.Verification]

	// sizes is set once the redactor has finished, and can no longer change the images.
	sizes  map[string]int64
	result calls.Redacted
}

// Begin has both helpers get ready while the dump runs. The images go into the empty directory dir.
func (h Helpers) Begin(stageLimit time.Duration, baseline *Baseline, manifest *os.File, job calls.Redaction, dir *os.File) (*Images, error) {
	if err := os.Chown(linux.PathOf(dir), h.Redactor.UID, 0); err != nil {
		return nil, err
	}
	if err := letRead(dir); err != nil {
		return nil, err
	}
	fault.SpoilPolicy(job.Policy.Files)
	job.Baseline = baseline.Baseline
	limit := stagesWaited * stageLimit
	return &Images{
		dir: dir, manifest: manifest,
		redactor: callEarly(limit, calls.Redact, h.Redactor, job, append([]*os.File{dir}, baseline.files...)...),
		verifier: callEarly(limit, calls.Verify, h.Verifier, ipc.None{}, manifest),
	}, nil
}

// letRead opens a directory to whoever is handed its descriptor. No path leads to it.
func letRead(dir *os.File) error { return os.Chmod(linux.PathOf(dir), 0o755) }

// Abandon lets the helpers go.
func (i *Images) Abandon() {
	i.redactor.abandon()
	i.verifier.abandon()
}

// Redact writes the decoy's images. After an error they are abandoned.
func (i *Images) Redact(ctx context.Context, raw dump.Raw) (err error) {
	defer func() {
		if err != nil {
			i.Abandon()
		}
	}()
	fault.SpoilDump(linux.PathOf(raw.Dir()))
	if err := letRead(raw.Dir()); err != nil {
		return err
	}
	if i.result, err = i.redactor.finish(ctx, raw.Dir()); err != nil {
		return err
	}
	fault.SpoilRedaction(linux.PathOf(i.dir), i.manifest)
	i.sizes, err = freeze(i.dir)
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
	result calls.Redacted
}

// Dir is their directory.
func (v Verified) Dir() *os.File { return v.dir }

// Result is what the redactor said of them.
func (v Verified) Result() calls.Redacted { return v.result }

// Verify searches every byte of every image for the worker's keys.
func (i *Images) Verify(ctx context.Context) (Verified, error) {
	defer i.Abandon()
	if i.sizes == nil {
		return Verified{}, errors.New("the images have not been redacted")
	}
	if bypass.On {
		return Verified{i.dir, i.result}, nil
	}
	report, err := i.verifier.finish(ctx, i.dir)
	if err != nil {
		return Verified{}, err
	}
	if report.File != "" {
		return Verified{}, fmt.Errorf("%w: key %d, at byte %d of %s", ErrLeak, report.Key, report.Offset, report.File)
	}
	for name, size := range i.sizes {
		if report.Scanned[name] != size {
			return Verified{}, fmt.Errorf("the verifier read %d of the %d bytes of %s", report.Scanned[name], size, name)
		}
	}
	return Verified{i.dir, i.result}, nil
}
