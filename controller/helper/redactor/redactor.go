// Package redactor cleans baselines and rebuilds dumps, with package redaction.
package redactor

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/images"
	"kipper/controller/common/ipc"
	"kipper/redaction"
	"kipper/redaction/bypass"
)

// Methods are its role's.
var Methods = []ipc.Handler{
	calls.Describe.Handle(describe), calls.Compare.Handle(compare), calls.Clean.Handle(clean), calls.Redact.Handle(redact),
}

// baseline is what Redact needs to know of Clean's work.
type baseline struct {
	Layout redaction.Layout
	Canary redaction.Replacement
}

func describe(call ipc.Call, _ ipc.None) (calls.Description, error) {
	manifest, err := images.Manifest(call.Files[0])
	if err != nil {
		return calls.Description{}, err
	}
	defer images.Wipe(manifest)
	digest := sha256.Sum256(bytes.Join(manifest.Environment, []byte{0}))
	return calls.Description{FileStarts: manifest.FileStarts, Environment: hex.EncodeToString(digest[:])}, nil
}

func clean(call ipc.Call, compared json.RawMessage) (result calls.Cleaned, err error) {
	var layout *redaction.Layout
	if err := json.Unmarshal(compared, &layout); err != nil {
		return result, err
	}
	manifest, err := images.Manifest(call.Files[0])
	if err != nil {
		return result, err
	}
	defer images.Wipe(manifest)
	made := baseline{Layout: redaction.Layout{Own: manifest.Ranges}}
	if layout != nil {
		made.Layout = *layout
	}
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
	cleaned, err := redaction.CleanBaseline(made.Layout.Own, pages, manifest.ThreadPointer, secrets, lists[0])
	if err != nil {
		return result, err
	}
	for _, text := range cleaned.Placed {
		if found := redaction.Texts(lists[1]).Find(text); len(found) > 0 && bytes.Equal(found[0].Old, text) {
			result.Honeytokens = append(result.Honeytokens, string(text))
		}
	}
	made.Canary = cleaned.Canary
	result.Baseline, err = json.Marshal(made)
	return result, err
}

func compare(call ipc.Call, siblings json.RawMessage) (json.RawMessage, error) {
	var sibling baseline
	if err := json.Unmarshal(siblings, &sibling); err != nil {
		return nil, err
	}
	manifest, err := images.Manifest(call.Files[0])
	if err != nil {
		return nil, err
	}
	images.Wipe(manifest)
	var mapped images.Mapped
	defer mapped.Close()
	siblingPages, err := mapped.Add(call.Files[2], unix.PROT_READ)
	if err != nil {
		return nil, err
	}
	layout, err := redaction.Difference(manifest.Ranges, call.Files[1], sibling.Layout.Own, siblingPages, call.Files[3])
	if err != nil {
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return json.Marshal(layout)
}

func redact(call ipc.Call, asked calls.Redaction) (calls.Redacted, error) {
	var cleaned baseline
	if err := json.Unmarshal(asked.Baseline, &cleaned); err != nil {
		return calls.Redacted{}, err
	}
	job := redaction.Job{Baseline: cleaned.Layout, Keep: asked.Keep, WordAddress: asked.WordAddress, Policy: redaction.Policy(asked.Policy)}
	if !bypass.On {
		job.Canary = cleaned.Canary
	}
	var mapped images.Mapped
	// Unmapping need not delay the answer.
	defer func() { go mapped.Close() }()
	cue, outputDir := call.Files[0], call.Files[1]
	parts, err := mapped.Read(call.Files[2:]...)
	if err != nil {
		return calls.Redacted{}, err
	}
	parts = append(parts, nil)
	prepared := redaction.Prepared{Own: parts[0], Texts: parts[1], Sibling: parts[2]}
	pages, err := reserve(outputDir, redaction.PagesName, job.LikelySize(prepared))
	if err != nil {
		return calls.Redacted{}, err
	}
	defer pages.File.Close()

	raw := map[string][]byte{}
	if err := images.OnCue(cue, func(file *os.File) (err error) {
		raw[file.Name()], err = mapped.Add(file, unix.PROT_READ)
		return err
	}); err != nil {
		return calls.Redacted{}, err
	}
	result, err := redaction.Rebuild(job, raw, prepared, func(name string) (io.WriteCloser, error) {
		if name == redaction.PagesName {
			return pages, nil
		}
		return images.OpenIn(outputDir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	})
	return calls.Redacted(result), err
}
