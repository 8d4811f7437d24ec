// Package files reads what a visitor does to a decoy's files: while it runs, and after it has ended.
package files

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

const (
	// A sparse file counts by its length, so a huge one is named and never read.
	maxFileBytes = 64 << 20
	maxReadBytes = 256 << 20
	maxPathBytes = 1024
)

// examiner reports files that were written. One goroutine at a time uses it.
type examiner struct {
	*evidence.Findings
	// room is how much more content is worth sending, and sent has the hashes that need no sending.
	room, readBytes int64
	sent            map[string]bool
}

func newExaminer(stream io.Writer, room int64) *examiner {
	return &examiner{Findings: evidence.NewFindings(stream), room: room, sent: map[string]bool{}}
}

func printablePath(path string) string {
	return incident.Shorten(incident.Printable([]byte(path)), maxPathBytes)
}

// written reports a plain file with its hash, and with its content if there is room.
func (e *examiner) written(at time.Time, process *evidence.Process, path string, file *os.File, size int64) {
	facts := &evidence.File{Path: printablePath(path), Type: "file", Size: size}
	finding := evidence.Finding{Event: &evidence.Event{Time: at, Kind: evidence.KindWrite, Process: process, File: facts}}
	defer func() { e.Report(finding) }()
	if size > maxFileBytes || e.readBytes+size > maxReadBytes {
		return
	}
	e.readBytes += size
	hash, content, fits := sha256.New(), &bytes.Buffer{}, size <= e.room
	output := io.Writer(hash)
	if fits {
		content.Grow(int(size))
		output = io.MultiWriter(hash, content)
	}
	if _, err := io.CopyN(output, io.NewSectionReader(file, 0, size), size); err != nil {
		return
	}
	facts.SHA256 = hex.EncodeToString(hash.Sum(nil))
	if fits && !e.sent[facts.SHA256] {
		e.sent[facts.SHA256], e.room = true, e.room-size
		finding.Piece = &evidence.Piece{Source: evidence.Content, Time: at, Data: content.Bytes()}
	}
}
