package screen

// This file runs in the helpers. Images are mapped, not read, so no copy outlives the call.

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/privsep"
	"kipper/redaction"
	"kipper/redaction/verify"
)

const maxImageFiles = 64

// mappings are files in memory.
type mappings map[string][]byte

func (m mappings) add(name string, file *os.File, protection int) error {
	info, err := file.Stat()
	if m[name] = nil; err != nil || info.Size() == 0 {
		return err
	}
	// Older kernels refuse any shared mapping of a sealed file.
	sharing := unix.MAP_PRIVATE
	if protection&unix.PROT_WRITE != 0 {
		sharing = unix.MAP_SHARED
	}
	m[name], err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), protection, sharing|unix.MAP_POPULATE)
	return err
}

func (m mappings) addAll(dir *os.File) error {
	listing, err := openIn(dir, ".", os.O_RDONLY)
	if err != nil {
		return err
	}
	defer listing.Close()
	names, err := listing.Readdirnames(maxImageFiles + 1)
	if len(names) > maxImageFiles {
		return errors.New("there are over 64 image files")
	}
	for _, name := range names {
		file, err := openIn(dir, name, os.O_RDONLY)
		if err != nil {
			return err
		}
		err = m.add(name, file, unix.PROT_READ)
		if file.Close(); err != nil {
			return err
		}
	}
	return err
}

func (m mappings) close() {
	for _, data := range m {
		_ = unix.Munmap(data)
	}
}

func openIn(dir *os.File, name string, flags int) (*os.File, error) {
	descriptor, err := unix.Openat(int(dir.Fd()), name, flags|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(descriptor), name), nil
}

type cleanJob struct {
	Ranges        []uint64
	ThreadPointer uint64
	Secrets       redaction.Secrets
}

var cleanMethod = privsep.Declare("clean", func(call privsep.Call, job cleanJob) (redaction.Cleaned, error) {
	mapped := mappings{}
	defer mapped.close()
	if err := mapped.add("baseline", call.Files[0], unix.PROT_READ|unix.PROT_WRITE); err != nil {
		return redaction.Cleaned{}, err
	}
	return redaction.CleanBaseline(job.Ranges, mapped["baseline"], job.ThreadPointer, job.Secrets)
})

var redactMethod = privsep.Declare("redact", func(call privsep.Call, job redaction.Job) (redaction.Result, error) {
	rawDir, baselineFile, outputDir := call.Files[0], call.Files[1], call.Files[2]
	raw, baseline := mappings{}, mappings{}
	defer raw.close()
	defer baseline.close()
	if err := errors.Join(raw.addAll(rawDir), baseline.add("pages", baselineFile, unix.PROT_READ)); err != nil {
		return redaction.Result{}, err
	}
	return redaction.Rebuild(job, raw, baseline["pages"], func(name string) (io.WriteCloser, error) {
		return openIn(outputDir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	})
})

type report struct {
	Scanned map[string]int64
	// File holds Hit. It is empty if nothing was found.
	File string
	Hit  verify.Hit
}

var verifyMethod = privsep.Declare("verify", func(call privsep.Call, keys [][]byte) (report, error) {
	images := mappings{}
	defer images.close()
	if err := images.addAll(call.Files[0]); err != nil {
		return report{}, err
	}
	scanner := verify.NewScanner(keys)
	scanned := map[string]int64{}
	for name, data := range images {
		if hit, found := scanner.Scan(data); found {
			return report{File: name, Hit: hit}, nil
		}
		scanned[name] = int64(len(data))
	}
	return report{Scanned: scanned}, nil
})
