package redact

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/handoff/dump"
	"kipper/redaction/bypass"
)

// Redacted is a directory of images, or a difference, that the redactor can no longer change.
type Redacted struct {
	file, index *os.File
	sizes       map[string]int64
	result      calls.Redacted
}

// File is the directory or the difference.
func (r Redacted) File() *os.File { return r.file }

// Images rebuilds a dump into the empty directory dir, with the worker's changes if it has sent any.
func (h Helpers) Images(ctx context.Context, b *Baseline, job calls.Redaction, raw dump.Raw, dir *os.File, changes ...*os.File) (_ Redacted, err error) {
	fault.SpoilPolicy(job.Policy.Files)
	fault.SpoilDump(linux.PathOf(raw.Dir()))
	// Whoever is handed their descriptors may read them. No path leads to them.
	err = errors.Join(os.Chown(linux.PathOf(dir), h.Redactor.UID, 0), os.Chmod(linux.PathOf(dir), 0o755), os.Chmod(linux.PathOf(raw.Dir()), 0o755))
	if err != nil {
		return Redacted{}, err
	}
	made := Redacted{file: dir, index: b.index}
	job.Baseline = b.Cleaned
	if made.result, err = calls.Redact.Call(ctx, h.Redactor, job, append([]*os.File{b.texts, b.erasures, raw.Dir(), dir, b.pages}, changes...)...); err != nil {
		return Redacted{}, err
	}
	fault.SpoilRedaction(linux.PathOf(dir) + "/" + calls.PagesName)
	made.sizes, err = freeze(dir)
	return made, err
}

// Difference cleans a worker's into the empty file in memory that it is given.
func (h Helpers) Difference(ctx context.Context, b *Baseline, raw, clean *os.File) (Redacted, error) {
	if _, err := calls.RedactDifference.Call(ctx, h.Redactor, b.Canary, b.texts, b.erasures, raw, clean); err != nil {
		return Redacted{}, err
	}
	fault.SpoilRedaction(linux.PathOf(clean))
	if err := linux.Seal(clean); err != nil {
		return Redacted{}, err
	}
	size, err := clean.Seek(0, io.SeekEnd)
	return Redacted{file: clean, index: b.index, sizes: map[string]int64{calls.DifferenceName: size}}, err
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

// Verified is images that may be restored, or a difference that may be applied.
type Verified struct{ redacted Redacted }

// File is their directory, or the difference.
func (v Verified) File() *os.File { return v.redacted.file }

// ChannelInode names the socket that the images' process is parked on.
func (v Verified) ChannelInode() uint32 { return v.redacted.result.ChannelInode }

// Verify searches every byte for the workers' keys.
func (h Helpers) Verify(ctx context.Context, redacted Redacted) (Verified, error) {
	if bypass.On {
		return Verified{redacted}, nil
	}
	report, err := calls.Verify.Call(ctx, h.Verifier, ipc.None{}, redacted.index, redacted.file)
	if err != nil {
		return Verified{}, err
	}
	return redacted.judge(report)
}

func (r Redacted) judge(report calls.Verification) (Verified, error) {
	if len(r.sizes) == 0 {
		return Verified{}, errors.New("the images have not been redacted")
	}
	if report.File != "" {
		return Verified{}, fmt.Errorf("%w: key %d, at byte %d of %s", ErrLeak, report.Key, report.Offset, report.File)
	}
	for name, size := range r.sizes {
		if report.Scanned[name] != size {
			return Verified{}, fmt.Errorf("the verifier read %d of the %d bytes of %s", report.Scanned[name], size, name)
		}
	}
	return Verified{r}, nil
}
