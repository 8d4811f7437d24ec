package fakenet

import (
	"bufio"
	"encoding/json"
	"net"
	"sync"
	"time"

	"kipper/controller/common/incident"
)

const (
	maxLineBytes = 16 << 10
	closeTimeout = time.Second
)

// Running is one decoy's stand-ins.
type Running struct {
	helper *net.UnixConn
	ended  chan struct{}

	mutex sync.Mutex
	show  func(incident.Contact)
}

func (r *Running) collect() {
	defer close(r.ended)
	lines := bufio.NewScanner(r.helper)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var contact incident.Contact
		r.mutex.Lock()
		if r.show != nil && json.Unmarshal(lines.Bytes(), &contact) == nil && contact.Kind != "" {
			r.show(contact)
		}
		r.mutex.Unlock()
	}
}

// Serving reports whether the helper is still there to answer.
func (r *Running) Serving() bool {
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

// Watch shows each contact that the decoy makes from now on.
func (r *Running) Watch(show func(incident.Contact)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.show = show
}

// Close stops the stand-ins, and returns once their last contacts have been shown.
func (r *Running) Close() {
	_ = r.helper.SetReadDeadline(time.Now().Add(closeTimeout))
	_ = r.helper.CloseWrite()
	<-r.ended
	r.helper.Close()
}
