// Package problem is a fault that lasts until somebody cures it.
package problem

import (
	"cmp"
	"fmt"
	"strings"
	"sync"
	"time"
)

// Problem is one lasting fault.
type Problem struct {
	// Subject is what suffers, such as "nginx hand-offs".
	Subject string `json:"subject"`
	Cause   string `json:"cause"`
	Cure    string `json:"cure"`
	// Warning marks one that stops nothing. It raises no alert.
	Warning bool      `json:"warning,omitempty"`
	Since   time.Time `json:"since"`
}

// Of makes a problem of an error. A hint in the error is the cure, or else the given one is.
func Of(subject string, err error, cure string) Problem {
	cause, hint, _ := strings.Cut(err.Error(), "\nhint: ")
	return Problem{Subject: subject, Cause: cause, Cure: cmp.Or(hint, cure)}
}

// OfLostFile is for one that the controller cannot put back.
func OfLostFile(path string, err error) Problem {
	return Of(path, fmt.Errorf("it is gone, and cannot be made again: %w", err), "remove what is in its place, or make room on the disk")
}

// String is one line for people.
func (p Problem) String() string { return p.Subject + ": " + p.Cause + "; cure: " + p.Cure }

// BySource has problems by the part of the controller that reports them.
type BySource map[string][]Problem

// Sources holds the problems of the moment. The zero Sources is empty and ready.
type Sources struct{ sync.Map }

// Set replaces all that one source has reported. With no problem, it clears them.
func (s *Sources) Set(source string, problems ...Problem) { s.Store(source, problems) }

// All returns those of each source that has ever reported.
func (s *Sources) All() BySource {
	all := BySource{}
	for source, problems := range s.Range {
		all[source.(string)] = problems.([]Problem)
	}
	return all
}
