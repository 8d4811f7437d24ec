package traffic

import (
	"encoding/binary"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/linux"
)

const (
	// Recording never makes a client wait. What the helper has no time for is lost, and counted.
	maxTappedBytes = 2 << 20
	// Chunks are gathered for this long, to leave the processor to the answer that is under way.
	gatherTime = 2 * time.Millisecond
	// The helper has this long to take the rest of a closed tap.
	drainTimeout = 10 * time.Second
)

// chunk goes before each run of bytes on a tap.
type chunk struct {
	UnixNano int64
	// Skipped is how many of this side's bytes were lost just before.
	Skipped    int64
	Size       uint32
	FromClient bool
	// Note, unless it is zero, is a place in noteKinds. The bytes are then that event's text.
	Note uint8
}

var noteKinds = []evidence.Kind{"", evidence.KindRevisit, evidence.KindWithheld, evidence.KindGiven}

// Tap passes copies of what a client and its decoy say to the role that gathers evidence. No method waits.
type Tap struct {
	reader *net.UnixConn
	wake   chan struct{}

	mutex   sync.Mutex // guards the rest
	queued  []byte
	skipped map[bool]int64
	closed  bool
}

// NewTap takes over the socket. Close it.
func NewTap(socket *os.File) (*Tap, error) {
	reader, err := linux.Conn[*net.UnixConn](socket)
	if err != nil {
		return nil, err
	}
	tap := &Tap{reader: reader, wake: make(chan struct{}, 1), skipped: map[bool]int64{}}
	go tap.drain()
	return tap, nil
}

// Carried notes what one side has said.
func (t *Tap) Carried(fromClient bool, data []byte) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for part := range slices.Chunk(data, maxPieceBytes) {
		// A download must leave room for the next request.
		if room := maxTappedBytes - len(t.queued); len(part) > room || (!fromClient && room < maxTappedBytes/8) {
			t.skipped[fromClient] += int64(len(part))
		} else {
			t.enqueueSide(fromClient, part)
		}
	}
}

// Note adds a revisit, a withheld answer or a honeytoken to the timeline.
func (t *Tap) Note(kind evidence.Kind, text string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.queued) < maxTappedBytes {
		t.enqueue(chunk{Note: uint8(slices.Index(noteKinds, kind))}, []byte(text))
	}
}

func (t *Tap) enqueueSide(fromClient bool, data []byte) {
	t.enqueue(chunk{Skipped: t.skipped[fromClient], FromClient: fromClient}, data)
	t.skipped[fromClient] = 0
}

func (t *Tap) enqueue(header chunk, data []byte) {
	header.UnixNano, header.Size = time.Now().UnixNano(), uint32(len(data))
	t.queued, _ = binary.Append(t.queued, binary.NativeEndian, header)
	t.queued = append(t.queued, data...)
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// Close says that no more will come.
func (t *Tap) Close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.enqueueSide(true, nil)
	t.enqueueSide(false, nil)
	t.closed = true
	_ = t.reader.SetWriteDeadline(time.Now().Add(drainTimeout))
}

// drain returns after Close. If the reader has gone, it still keeps the queue empty.
func (t *Tap) drain() {
	defer t.reader.Close()
	for closed := false; !closed; {
		<-t.wake
		time.Sleep(gatherTime)
		t.mutex.Lock()
		queued := t.queued
		t.queued, closed = nil, t.closed
		t.mutex.Unlock()
		_, _ = t.reader.Write(queued)
	}
}
