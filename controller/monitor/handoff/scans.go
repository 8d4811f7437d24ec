package handoff

// A scanner sends thousands of requests, and many get no decoy. Those of one source share an incident.

import (
	"os"
	"time"
)

// When this many sources are scanning, all start new incidents.
const maxScans = 1 << 16

// Traps are those that are set. Book has their answers, for the lending helper alone to read.
type Traps struct {
	IDs  map[string]bool
	Book *os.File
}

// scan is the incident of a source's trapped requests. It ends when a lease would.
type scan struct {
	id          string
	began, last time.Time
}

// join gives a trapped request the id of its source's incident. Hold the lock of the leases.
func (s *Service) join(a *attempt) {
	if a.ask.Trap == nil || a.record.Test || !a.Source.IsValid() {
		return
	}
	name := leaseName(a.record.Server, a.Source)
	if held := s.leases.find(name); held != nil && held.isOpen() {
		a.record.ID = held.id
		return
	}
	known := s.leases.scans[name]
	if time.Since(known.last) >= s.Plan.Decoys.Lease || time.Since(known.began) >= s.Plan.Decoys.Lifetime {
		known = scan{id: a.record.ID, began: a.accepted}
	}
	if s.leases.scans == nil || len(s.leases.scans) == maxScans {
		s.leases.scans = map[string]scan{}
	}
	known.last, a.record.ID = a.accepted, known.id
	s.leases.scans[name] = known
}

// joinAlone is join for a request that gets no decoy.
func (s *Service) joinAlone(a *attempt) {
	s.leases.Lock()
	defer s.leases.Unlock()
	s.join(a)
}
