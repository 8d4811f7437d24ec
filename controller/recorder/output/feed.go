package output

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/mask"
	"kipper/controller/common/status"
	"kipper/controller/recorder/store"
)

const (
	pageLength   = 256
	maxInGroup   = 50
	sendTimeout  = 10 * time.Second
	closeTimeout = time.Second
	firstBackoff = 250 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// An output rests this long between rounds, so that a flood is sent in pages.
	rest = 50 * time.Millisecond
)

// batch is what one call sends. Left counts the events that a full group had no room for.
type batch struct {
	entries []entry
	left    int
}

type sink interface {
	send(context.Context, batch) error
	close()
}

// tooSoon is a refusal that says when to come back.
type tooSoon struct {
	error
	wait time.Duration
}

// feed moves events from the store to one sink, at least once each.
type feed struct {
	Source
	sink      sink
	key       string
	threshold evidence.Severity
	// With a group, only headlines are sent: all of that long in one call, and calls `spacing` apart.
	group, spacing time.Duration
	lastCall       time.Time
	rejected       atomic.Int64

	mutex  sync.Mutex // others read these two
	cursor int64
	status status.Output
}

func (f *feed) run(ctx context.Context) {
	defer f.sink.close()
	var beat <-chan time.Time
	if f.Heartbeat > 0 {
		// The first one also tries the sink out. By then the pools have had time to fill.
		beat = time.After(min(f.Heartbeat, 10*time.Second))
	}
	for backoff := firstBackoff; ctx.Err() == nil; {
		changed := f.Changed()
		more, err := f.round(ctx)
		if ctx.Err() != nil {
			break
		}
		if f.note(err); err != nil {
			refusal, _ := errors.AsType[tooSoon](err)
			linux.Sleep(ctx, max(backoff, refusal.wait))
			backoff = min(2*backoff, maxBackoff)
			continue
		}
		if backoff = firstBackoff; more {
			continue
		}
		select {
		case <-changed:
			linux.Sleep(ctx, rest)
		case <-beat:
			beat = time.After(f.Heartbeat)
			if f.pace(ctx, 0) {
				f.note(f.send(ctx, batch{entries: []entry{heartbeat(f.Health())}}))
			}
		case <-ctx.Done():
		}
	}
	last, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	for more := f.group == 0 && f.status.Error == ""; more && last.Err() == nil; {
		more, _ = f.round(last)
	}
}

func (f *feed) pace(ctx context.Context, atLeast time.Duration) bool {
	return linux.Sleep(ctx, max(atLeast, time.Until(f.lastCall.Add(f.spacing))))
}

func (f *feed) note(err error) {
	if err == nil {
		return
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.status.Error == "" {
		slog.Warn("an output is down, and will catch up", "output", f.status.Name, "error", err)
	}
	f.status.Error = incident.Shorten(incident.Inert(err.Error()), 256)
	f.status.Failures++
}

func (f *feed) send(ctx context.Context, next batch) error {
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	f.lastCall = time.Now()
	if err := f.sink.send(ctx, next); err != nil {
		return err
	}
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.status.Error, f.status.Sent = "", f.status.Sent+int64(len(next.entries))
	return nil
}

// round deals with the next events, and reports whether it may have left some.
func (f *feed) round(ctx context.Context) (more bool, err error) {
	events, last, more, err := f.page(f.cursor)
	var next batch
	if err == nil && f.group > 0 && len(events) > 0 {
		if !f.pace(ctx, f.group) {
			return false, ctx.Err()
		}
		events, last, next.left, err = f.wholeGroup()
	}
	if err == nil {
		next.entries, err = f.entries(events)
	}
	if err == nil && len(next.entries) > 0 {
		err = f.send(ctx, next)
	}
	if err != nil || last == f.cursor {
		return false, err
	}
	f.mutex.Lock()
	f.cursor = last
	f.mutex.Unlock()
	// If this is lost, events are sent twice after a restart.
	_ = f.Cursors.SetCursor(f.key, last)
	return more, nil
}

func isHeadline(event evidence.Event) bool {
	return event.Kind == evidence.KindAttempt || event.Kind == evidence.KindAlert || event.Escalates ||
		(event.Kind == evidence.KindEnd && event.Severity > evidence.Probe)
}

// page picks this output's events from one page of the store.
func (f *feed) page(after int64) (picked []evidence.Event, last int64, full bool, err error) {
	events, err := f.Events.EventsAfter(after, pageLength)
	last = after
	for _, event := range events {
		if last = event.Number; event.Severity < f.threshold || (f.group > 0 && !isHeadline(event)) {
			continue
		}
		// What led up to an interaction was under this output's threshold when it happened.
		if event.Escalates && f.threshold == evidence.Interaction && f.group == 0 {
			prelude, err := f.Events.Prelude(event)
			if err != nil {
				return nil, after, false, err
			}
			picked = append(picked, prelude...)
		}
		picked = append(picked, event)
	}
	return picked, last, len(events) == pageLength, err
}

// wholeGroup reads to the present. It keeps each incident's last headline, and of those the gravest.
func (f *feed) wholeGroup() (group []evidence.Event, last int64, left int, err error) {
	last = f.cursor
	for more := true; more && err == nil; {
		var events []evidence.Event
		events, last, more, err = f.page(last)
		for _, event := range events {
			group = append(slices.DeleteFunc(group, func(earlier evidence.Event) bool {
				return event.Incident != "" && earlier.Incident == event.Incident
			}), event)
			slices.SortStableFunc(group, func(a, b evidence.Event) int { return int(b.Severity - a.Severity) })
			if len(group) > maxInGroup {
				group, left = group[:maxInGroup], left+1
			}
		}
	}
	return group, last, left, err
}

func (f *feed) entries(events []evidence.Event) (entries []entry, err error) {
	incidents := map[string]*evidence.Incident{"": nil}
	for _, event := range events {
		if _, known := incidents[event.Incident]; !known {
			about, err := f.Events.Get(event.Incident)
			if errors.Is(err, store.ErrUnknown) {
				// It has just been deleted, and that is reported.
				continue
			} else if err != nil {
				return nil, err
			}
			about.Contacts = nil
			incidents[event.Incident] = new(evidence.RewriteIncident(about, mask.Text))
		}
		entries = append(entries, newEntry(event, incidents[event.Incident]))
	}
	return entries, nil
}
