// Package redactor cleans baselines and differences, and rebuilds dumps, with package redaction.
package redactor

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/images"
	"kipper/controller/common/ipc"
	"kipper/redaction"
)

// Methods are its role's.
var Methods = []ipc.Handler{calls.Clean.Handle(clean), calls.Redact.Handle(redact), calls.RedactDifference.Handle(redactDifference)}

func clean(call ipc.Call, _ ipc.None) (result calls.Cleaned, err error) {
	manifest, err := images.Manifest(call.Files[0])
	if err != nil {
		return result, err
	}
	defer images.Wipe(manifest)
	var mapped images.Mapped
	defer mapped.Close()
	pages, err := mapped.Add(call.Files[3], unix.PROT_READ|unix.PROT_WRITE)
	if err != nil {
		return result, err
	}
	lists, err := mapped.Read(call.Files[1], call.Files[2])
	if err != nil {
		return result, err
	}
	secrets := redaction.Secrets{Keys: manifest.Keys, Guessable: manifest.Guessable, Environment: manifest.Environment}
	cleaned, err := redaction.CleanBaseline(manifest.Ranges, pages, manifest.ThreadPointer, secrets, lists[0])
	if err != nil {
		return result, err
	}
	for _, text := range cleaned.Placed {
		if found := redaction.Texts(lists[1]).Find(text); len(found) > 0 && bytes.Equal(found[0].Old, text) {
			result.Honeytokens = append(result.Honeytokens, string(text))
		}
	}
	result.Bounds, result.Canary = manifest.Ranges, [2]uint64{cleaned.Canary.Old, cleaned.Canary.New}
	_, err = call.Files[4].Write(cleaned.Erasures)
	return result, err
}

// cleaningOf takes the texts and the erasures, which are a call's first two files.
func cleaningOf(call ipc.Call, canary [2]uint64, mapped *images.Mapped) (redaction.Cleaning, error) {
	lists, err := mapped.Read(call.Files[0], call.Files[1])
	if err != nil {
		return redaction.Cleaning{}, err
	}
	return redaction.Cleaning{Canary: redaction.Replacement{Old: canary[0], New: canary[1]}, Texts: lists[0], Erasures: lists[1]}, nil
}

// readDifference copies it, since the worker could still change or shorten the file. Clear the result.
func readDifference(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > redaction.MaxDifferenceBytes {
		return nil, errors.New("the difference is no plain file, or the connection has more than 128 MiB of memory")
	}
	data := make([]byte, info.Size())
	_, err = file.ReadAt(data, 0)
	return data, err
}

func redactDifference(call ipc.Call, canary [2]uint64) (none ipc.None, err error) {
	var mapped images.Mapped
	defer mapped.Close()
	cleaning, err := cleaningOf(call, canary, &mapped)
	if err != nil {
		return none, err
	}
	difference, err := readDifference(call.Files[2])
	defer clear(difference)
	if err != nil {
		return none, err
	}
	if err := redaction.CleanDifference(difference, cleaning); err != nil {
		return none, err
	}
	_, err = call.Files[3].Write(difference)
	return none, err
}

func redact(call ipc.Call, asked calls.Redaction) (_ calls.Redacted, err error) {
	job := redaction.Job{
		Bounds: asked.Baseline.Bounds, Keep: asked.Parked.GetKeep(), WordAddress: asked.Parked.GetWordAddress(), Policy: redaction.Policy(asked.Policy),
	}
	var mapped images.Mapped
	// Unmapping need not delay the answer.
	defer func() { go mapped.Close() }()
	if job.Cleaning, err = cleaningOf(call, asked.Baseline.Canary, &mapped); err != nil {
		return calls.Redacted{}, err
	}
	dumpDir, outputDir, pages, changes := call.Files[2], call.Files[3], call.Files[4], call.Files[5:]
	if job.Baseline, err = mapped.Add(pages, unix.PROT_READ); err != nil {
		return calls.Redacted{}, err
	}
	if len(changes) > 0 {
		job.Changes, err = readDifference(changes[0])
		defer clear(job.Changes)
	}
	if err != nil {
		return calls.Redacted{}, err
	}

	raw := map[string][]byte{}
	if err := images.Each(dumpDir, func(file *os.File) (err error) {
		raw[file.Name()], err = mapped.Add(file, unix.PROT_READ)
		return err
	}); err != nil {
		return calls.Redacted{}, err
	}
	result, err := redaction.Rebuild(job, raw, func(name string) (io.WriteCloser, error) {
		return images.OpenIn(outputDir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	})
	return calls.Redacted(result), err
}
