package relay

import (
	"encoding/binary"
	"io"
	"sync"
	"time"

	"kipper/controller/helper/traffic"
)

// Recording never makes a relay wait. What the helper has no time for is lost, and counted.
const maxTappedBytes = 2 << 20

// tap takes copies of what a relay carries.
type tap struct {
	wake chan struct{}

	mutex   sync.Mutex // guards the rest
	queued  []byte
	skipped map[bool]int64
	closed  bool
}

func newTap() *tap { return &tap{wake: make(chan struct{}, 1), skipped: map[bool]int64{}} }

// carried notes a chunk. It never waits.
func (t *tap) carried(fromClient bool, data []byte) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	// A download must leave room for the next request.
	if room := maxTappedBytes - len(t.queued); len(data) > room || (!fromClient && room < maxTappedBytes/8) {
		t.skipped[fromClient] += int64(len(data))
		return
	}
	t.enqueue(fromClient, data)
}

func (t *tap) enqueue(fromClient bool, data []byte) {
	chunk := traffic.Chunk{UnixNano: time.Now().UnixNano(), Skipped: t.skipped[fromClient], Size: uint32(len(data)), FromClient: fromClient}
	t.queued, _ = binary.Append(t.queued, binary.NativeEndian, chunk)
	t.queued, t.skipped[fromClient] = append(t.queued, data...), 0
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

// close says that the visit is over.
func (t *tap) close() {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.enqueue(true, nil)
	t.enqueue(false, nil)
	t.closed = true
}

// drainInto returns after close. If the helper has gone, it still keeps the queue empty.
func (t *tap) drainInto(helper io.WriteCloser) {
	defer helper.Close()
	for closed := false; !closed; {
		<-t.wake
		t.mutex.Lock()
		queued := t.queued
		t.queued, closed = nil, t.closed
		t.mutex.Unlock()
		_, _ = helper.Write(queued)
	}
}
