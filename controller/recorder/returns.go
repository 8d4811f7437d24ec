package recorder

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"kipper/controller/common/calls"
)

const (
	// A honeytoken that keeps coming back raises one alert in this long.
	returnQuietTime = time.Hour
	// That bounds the alerts too, as each source can take new honeytokens.
	maxReturns = 1000
)

// returns has when each honeytoken last raised an alert.
type returns struct {
	sync.Mutex
	alerted map[string]time.Time
}

func (r *returns) isNews(token string) bool {
	r.Lock()
	defer r.Unlock()
	if r.alerted == nil {
		r.alerted = map[string]time.Time{}
	}
	maps.DeleteFunc(r.alerted, func(_ string, at time.Time) bool { return time.Since(at) >= returnQuietTime })
	if _, isKnown := r.alerted[token]; isKnown || len(r.alerted) == maxReturns {
		return false
	}
	r.alerted[token] = time.Now()
	return true
}

// noteReturn raises an alert if a trapped request has a honeytoken, and returns what its timeline is to say.
func (r *recorder) noteReturn(attempt calls.Attempt) string {
	taker, isOurs := r.TokenKey.Taker(attempt.Returned)
	if !isOurs {
		return ""
	}
	text := "a honeytoken that was given to " + taker
	if r.returns.isNews(attempt.Returned) {
		r.writer.Alert(fmt.Sprintf("%s has come back from %s, in incident %s", text, attempt.SourceIP, attempt.ID))
	}
	return text
}
