// Package traffic turns one visit's traffic into evidence: it opens TLS records, finds requests and
// responses, and reads the decoy's packets. It also keeps other people's requests from the decoy.
// All of that is done in a helper without privileges.
package traffic

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/evidence"
	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
	"kipper/controller/common/wire"
)

const (
	// Recording never makes a relay wait. What the helper has no time for is lost, and counted.
	maxTappedBytes = 2 << 20
	maxLineBytes   = 256 << 10
	finishTimeout  = 10 * time.Second
)

// Job is what the helper must know of a visit.
type Job struct {
	// Began is the time of the triggering request, and Line its first line.
	Began                  time.Time
	Line                   []byte
	HTTP2                  bool
	ClientPort, ServerPort uint16
	Secrets                *wire.TrafficSecrets
	// Room is how many bytes are wanted from each source.
	Room int64
	// These say which files follow the tap.
	HasMemory, HasPackets bool
}

// Finding is one thing that the helper has found. A helper reads hostile bytes, so check it.
type Finding struct {
	Event      *evidence.Event `json:",omitempty"`
	Piece      *evidence.Piece `json:",omitempty"`
	Missing    string          `json:",omitempty"`
	LostEvents int64           `json:",omitempty"`
	LostBytes  int64           `json:",omitempty"`
	Finished   bool            `json:",omitempty"`
}

// chunkHeader goes before each chunk on the way to the helper.
type chunkHeader struct {
	UnixNano int64
	// Skipped is how many of this side's bytes were lost just before.
	Skipped    int64
	Size       uint32
	FromClient bool
}

// Tap takes copies of what a relay carries.
type Tap struct {
	wake chan struct{}

	mutex   sync.Mutex // guards the rest
	queued  []byte
	skipped map[bool]int64
	closed  bool
}

// NewTap makes a Tap. It holds what it is given until Run.
func NewTap() *Tap { return &Tap{wake: make(chan struct{}, 1), skipped: map[bool]int64{}} }

// Carried notes a chunk. It never waits.
func (t *Tap) Carried(fromClient bool, data []byte) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	// A download must leave room for the next request.
	if room := maxTappedBytes - len(t.queued); len(data) > room || (!fromClient && room < maxTappedBytes/8) {
		t.skipped[fromClient] += int64(len(data))
		return
	}
	t.enqueue(fromClient, data)
}

func (t *Tap) enqueue(fromClient bool, data []byte) {
	t.queued, _ = binary.Append(t.queued, binary.NativeEndian, chunkHeader{time.Now().UnixNano(), t.skipped[fromClient], uint32(len(data)), fromClient})
	t.queued, t.skipped[fromClient] = append(t.queued, data...), 0
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Close says that the visit is over.
func (t *Tap) Close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.enqueue(true, nil)
	t.enqueue(false, nil)
	t.closed = true
}

// drainInto returns after Close. If the helper has gone, it still keeps the queue empty.
func (t *Tap) drainInto(helper io.Writer) {
	for closed := false; !closed; {
		<-t.wake
		t.mutex.Lock()
		queued := t.queued
		t.queued, closed = nil, t.closed
		t.mutex.Unlock()
		_, _ = helper.Write(queued)
	}
}

// Run shows the helper's findings until the tap is closed, or `ending` has been over for ten seconds.
// Memory is the decoy's verified pages, which Run closes. It and packets may be nil.
func Run(ending context.Context, helper *privsep.Helper, job Job, tap *Tap, memory, packets *os.File, show func(Finding)) error {
	ours, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		memory.Close()
		return err
	}
	defer ours.Close()
	files := []*os.File{theirs}
	if job.HasMemory = memory != nil; job.HasMemory {
		files = append(files, memory)
	}
	if job.HasPackets = packets != nil; job.HasPackets {
		files = append(files, packets)
	}
	findings, err := witnessMethod.Open(context.Background(), helper, job, files...)
	if linux.CloseAll(theirs, memory); err != nil {
		return err
	}
	defer findings.Close()
	defer context.AfterFunc(ending, func() { _ = findings.SetReadDeadline(time.Now().Add(finishTimeout)) })()
	go func() {
		tap.drainInto(ours)
		_ = ours.CloseWrite()
	}()

	lines := bufio.NewScanner(findings)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var finding Finding
		if err := json.Unmarshal(lines.Bytes(), &finding); err != nil {
			return fmt.Errorf("the helper's answer is malformed: %w", err)
		}
		if finding.Finished {
			return nil
		}
		show(finding)
	}
	return errors.Join(errors.New("the helper did not finish"), lines.Err())
}
