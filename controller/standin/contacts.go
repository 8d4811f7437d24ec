package standin

import (
	"bufio"
	"encoding/json"
	"net"
	"slices"
	"sync"

	"kipper/controller/incident"
)

const (
	maxContacts  = 256
	maxLineBytes = 16 << 10
)

// Running is one decoy's stand-ins, and what they have been sent.
type Running struct {
	helper *net.UnixConn

	mutex    sync.Mutex
	contacts []incident.Contact
	dropped  int
}

func (r *Running) collect() {
	lines := bufio.NewScanner(r.helper)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var contact incident.Contact
		r.mutex.Lock()
		if len(r.contacts) == maxContacts {
			r.dropped++
		} else if json.Unmarshal(lines.Bytes(), &contact) == nil && contact.Kind != "" {
			r.contacts = append(r.contacts, contact)
		}
		r.mutex.Unlock()
	}
}

// Contacts returns the first 256 that the decoy has made, and counts the others.
func (r *Running) Contacts() (first []incident.Contact, dropped int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return slices.Clone(r.contacts), r.dropped
}

// Close stops the stand-ins.
func (r *Running) Close() { r.helper.Close() }
