package redact

// This file runs in the helpers.

import (
	"errors"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
	"kipper/redaction"
	"kipper/redaction/verify"
)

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
	if err := mapped.add("texts", call.Files[1], unix.PROT_READ); err != nil {
		return redaction.Cleaned{}, err
	}
	return redaction.CleanBaseline(job.Ranges, mapped["baseline"], job.ThreadPointer, job.Secrets, mapped["texts"])
})

var redactMethod = privsep.Declare("redact", func(call privsep.Call, job redaction.Job) (redaction.Result, error) {
	cue, outputDir := call.Files[0], call.Files[1]
	raw, baseline := mappings{}, mappings{}
	// Unmapping need not delay the answer.
	defer func() { go func() { raw.close(); baseline.close() }() }()
	for i, name := range []string{"own", "texts", "sibling"}[:len(call.Files)-2] {
		if err := baseline.add(name, call.Files[2+i], unix.PROT_READ); err != nil {
			return redaction.Result{}, err
		}
	}
	prepared := redaction.Prepared{Own: baseline["own"], Sibling: baseline["sibling"], Texts: baseline["texts"]}
	pages, err := reserve(outputDir, redaction.PagesName, job.LikelySize(prepared))
	if err != nil {
		return redaction.Result{}, err
	}
	defer pages.File.Close()

	if err := onCue(cue, func(file *os.File) error { return raw.add(file.Name(), file, unix.PROT_READ) }); err != nil {
		return redaction.Result{}, err
	}
	return redaction.Rebuild(job, raw, prepared, func(name string) (io.WriteCloser, error) {
		if name == redaction.PagesName {
			return pages, nil
		}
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
	scanner, found := verify.NewScanner(keys), report{Scanned: map[string]int64{}}
	err := onCue(call.Files[0], func(file *os.File) error {
		size, hit, err := scanner.ScanFile(file)
		if found.Scanned[file.Name()] = size; hit != nil {
			found.File, found.Hit = file.Name(), *hit
		}
		return err
	})
	return found, err
})

// onCue waits until the controller sends a directory, and then visits its files.
func onCue(cue *os.File, visit func(*os.File) error) error {
	conn, err := linux.Conn[*net.UnixConn](cue)
	if err != nil {
		return err
	}
	defer conn.Close()
	datagram, err := linux.Receive(conn, 1)
	defer linux.CloseAll(datagram.Files...)
	if err != nil || len(datagram.Files) != 1 {
		return errors.New("the hand-off was given up")
	}
	return eachImage(datagram.Files[0], visit)
}
