package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"kipper/controller/common/incident"
	"kipper/controller/common/problem"
)

const (
	maxCauseBytes = 500
	maxCureBytes  = 300
	maxOfASource  = 8
	// A cause that comes and goes raises at most one alert in this long.
	quietTime = 10 * time.Minute
)

// keyOf is the same for two tellings of one cause, which may differ in a process id or a size.
func keyOf(p problem.Problem) string {
	return p.Subject + ": " + strings.Join(strings.FieldsFunc(p.Cause, unicode.IsDigit), "#")
}

func oneLine(text string, limit int) string {
	return incident.Shorten(incident.Inert(strings.ReplaceAll(text, "\n", "; ")), limit)
}

type posting struct {
	problem.Problem
	alerted bool
}

// Board is the one list of problems that status, doctor, the heartbeat and the metrics all show.
type Board struct {
	// Alert, if set, hears of each new cause. It must neither wait nor use the Board.
	Alert func(text string)

	mutex     sync.Mutex // guards the rest
	bySource  map[string][]*posting
	lastAlert map[string]time.Time
}

// Set replaces all that one part of the controller has reported. With no problem, it clears them.
// It is cheap, so call it after every check. Of more than eight causes, the first eight are kept.
func (b *Board) Set(source string, problems ...problem.Problem) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	var next []*posting
	for _, each := range problems {
		each.Cause, each.Cure = oneLine(each.Cause, maxCauseBytes), oneLine(each.Cure, maxCureBytes)
		each.Since = time.Now().UTC()
		same := func(other *posting) bool { return keyOf(other.Problem) == keyOf(each) }
		if len(next) == maxOfASource || slices.ContainsFunc(next, same) {
			continue
		}
		posted := &posting{Problem: each}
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

func (b *Board) sendAlerts() {
	maps.DeleteFunc(b.lastAlert, func(_ string, sent time.Time) bool { return time.Since(sent) >= quietTime })
	for _, postings := range b.bySource {
		for _, posted := range postings {
			if b.Alert != nil && !posted.Warning && !posted.alerted && b.lastAlert[keyOf(posted.Problem)].IsZero() {
				posted.alerted, b.lastAlert[keyOf(posted.Problem)] = true, time.Now()
				b.Alert(posted.String())
			}
		}
	}
}

// List returns the problems, oldest first, and then the warnings.
func (b *Board) List() []problem.Problem {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	problems := []problem.Problem{}
	for _, postings := range b.bySource {
		for _, posted := range postings {
			problems = append(problems, posted.Problem)
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(problems, func(a, b problem.Problem) int {
		return cmp.Or(rank[a.Warning]-rank[b.Warning], a.Since.Compare(b.Since))
	})
	return problems
}
