// Package problem keeps the faults that last until somebody cures them. Status, doctor, the
// heartbeat and the metrics all show this one list, and each new cause raises an alert.
package problem

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"kipper/controller/common/incident"
)

const (
	maxCauseBytes = 500
	maxCureBytes  = 300
	maxOfASource  = 8
	// A cause that comes and goes raises at most one alert in this long.
	quietTime = 10 * time.Minute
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

// String is one line for people.
func (p Problem) String() string { return p.Subject + ": " + p.Cause + "; cure: " + p.Cure }

// key is the same for two tellings of one cause, which may differ in a process id or a size.
func (p Problem) key() string {
	return p.Subject + ": " + strings.Join(strings.FieldsFunc(p.Cause, unicode.IsDigit), "#")
}

func oneLine(text string, limit int) string {
	return incident.Shorten(incident.Inert(strings.ReplaceAll(text, "\n", "; ")), limit)
}

type posting struct {
	Problem
	alerted bool
}

// Board holds the problems of the moment. The zero Board is empty and ready.
type Board struct {
	mutex     sync.Mutex
	bySource  map[string][]*posting
	alert     func(text string)
	lastAlert map[string]time.Time
}

// Set replaces all that one part of the controller has reported. With no problem, it clears them.
// It is cheap, so call it after every check. Of more than eight causes, the first eight are kept.
func (b *Board) Set(source string, problems ...Problem) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var next []*posting
	for _, problem := range problems {
		problem.Cause, problem.Cure = oneLine(problem.Cause, maxCauseBytes), oneLine(problem.Cure, maxCureBytes)
		problem.Since = time.Now().UTC()
		same := func(other *posting) bool { return other.key() == problem.key() }
		if len(next) == maxOfASource || slices.ContainsFunc(next, same) {
			continue
		}
		posted := &posting{Problem: problem}
		if at := slices.IndexFunc(b.bySource[source], same); at >= 0 {
			earlier := b.bySource[source][at]
			posted.Since, posted.alerted = earlier.Since, earlier.alerted
		}
		next = append(next, posted)
	}
	if b.bySource == nil {
		b.bySource, b.lastAlert = map[string][]*posting{}, map[string]time.Time{}
	}
	b.bySource[source] = next
	b.sendAlerts()
}

// AlertThrough says where alerts go, those for problems that are there already included.
// Alert must neither wait nor use the Board.
func (b *Board) AlertThrough(alert func(text string)) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.alert = alert
	b.sendAlerts()
}

func (b *Board) sendAlerts() {
	maps.DeleteFunc(b.lastAlert, func(_ string, sent time.Time) bool { return time.Since(sent) >= quietTime })
	for _, postings := range b.bySource {
		for _, posted := range postings {
			if b.alert != nil && !posted.Warning && !posted.alerted && b.lastAlert[posted.key()].IsZero() {
				posted.alerted, b.lastAlert[posted.key()] = true, time.Now()
				b.alert(posted.String())
			}
		}
	}
}

// List returns the problems, oldest first, and then the warnings.
func (b *Board) List() []Problem {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	problems := []Problem{}
	for _, postings := range b.bySource {
		for _, posted := range postings {
			problems = append(problems, posted.Problem)
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(problems, func(a, b Problem) int {
		return cmp.Or(rank[a.Warning]-rank[b.Warning], a.Since.Compare(b.Since))
	})
	return problems
}
