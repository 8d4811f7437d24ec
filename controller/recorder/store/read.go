package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

// ErrUnknown means that no incident has an ID.
var ErrUnknown = errors.New("there is no incident")

func unknown(id string) error { return fmt.Errorf("%w %q", ErrUnknown, id) }

// Filter picks incidents. A zero field picks all.
type Filter struct {
	ID, Patch, SourceIP string
	Outcome             incident.Outcome
	// Severity is the lowest to pick.
	Severity     evidence.Severity
	Since, Until time.Time
	// Before picks those that were stored before the one with this ID.
	Before string
	// Newest keeps only that many.
	Newest int
}

// Check puts what a person wrote into the store's form, or says what is wrong with it.
func (f *Filter) Check() error {
	if outcomes := []incident.Outcome{"", incident.Decoy, incident.Observed, incident.Refused, incident.Failed}; !slices.Contains(outcomes, f.Outcome) {
		return fmt.Errorf("outcome is %q; it must be one of %v", f.Outcome, outcomes[1:])
	}
	if f.SourceIP != "" {
		source, err := netip.ParseAddr(f.SourceIP)
		if err != nil {
			return fmt.Errorf("source: %q is not an IP address", f.SourceIP)
		}
		f.SourceIP = source.Unmap().String()
	}
	return nil
}

// Picks applies all but Before and Newest to one incident.
func (f Filter) Picks(i evidence.Incident) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return is(f.ID, i.ID) && is(f.Patch, i.Patch) && is(f.SourceIP, i.SourceIP) && is(string(f.Outcome), string(i.Outcome)) &&
		i.Severity >= f.Severity && !i.Time.Before(f.Since) && (f.Until.IsZero() || i.Time.Before(f.Until))
}

func (f Filter) clause() (string, []any) {
	conditions, arguments := []string{"outcome != ?"}, []any{incident.Pending}
	add := func(wanted bool, condition string, argument any) {
		if wanted {
			conditions, arguments = append(conditions, condition), append(arguments, argument)
		}
	}
	add(f.ID != "", "id = ?", f.ID)
	// A source or a severity picks fewer than a patch or an outcome. The + keeps SQLite from their indexes.
	unindexed := map[bool]string{true: "+"}[f.SourceIP != "" || f.Severity > evidence.Probe]
	add(f.Patch != "", unindexed+"patch = ?", f.Patch)
	add(f.SourceIP != "", "source_ip = ?", f.SourceIP)
	add(f.Outcome != "", unindexed+"outcome = ?", f.Outcome)
	add(f.Severity > evidence.Probe, "severity > 0 AND severity >= ?", int(f.Severity))
	add(!f.Since.IsZero(), "time >= ?", f.Since.UnixMilli())
	add(!f.Until.IsZero(), "time < ?", f.Until.UnixMilli())
	add(f.Before != "", "number < (SELECT number FROM incidents WHERE id = ?)", f.Before)
	picked := "SELECT number FROM incidents WHERE " + strings.Join(conditions, " AND ")
	if f.Newest > 0 {
		picked, arguments = picked+" ORDER BY number DESC LIMIT ?", append(arguments, f.Newest)
	}
	return "WHERE number IN (" + picked + ") ORDER BY number", arguments
}

func (s *Store) eachRow(query string, arguments []any, visit func(*sql.Rows) error) error {
	rows, err := s.db.Load().Query(query, arguments...)
	if err != nil {
		return withHint(err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return withHint(rows.Err())
}

func (s *Store) eachIncident(clause string, arguments []any, visit func(evidence.Incident) error) error {
	return s.eachRow("SELECT document, severity, held FROM incidents "+clause, arguments, func(rows *sql.Rows) error {
		var document []byte
		var record evidence.Incident
		if err := rows.Scan(&document, &record.Severity, &record.Held); err != nil {
			return err
		}
		if err := json.Unmarshal(document, &record); err != nil {
			return err
		}
		return visit(evidence.RewriteIncident(record, incident.Inert))
	})
}

// Each visits incidents one at a time, oldest first. The visitor must not use the store.
func (s *Store) Each(filter Filter, visit func(evidence.Incident) error) error {
	clause, arguments := filter.clause()
	return s.eachIncident(clause, arguments, visit)
}

// List returns incidents, oldest first.
func (s *Store) List(filter Filter) ([]evidence.Incident, error) {
	incidents := []evidence.Incident{}
	err := s.Each(filter, func(record evidence.Incident) error {
		incidents = append(incidents, record)
		return nil
	})
	return incidents, err
}

// List opens a store for one look.
func List(path string, filter Filter) ([]evidence.Incident, error) {
	store, err := Read(path)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return store.List(filter)
}

// Get returns one incident.
func (s *Store) Get(id string) (found evidence.Incident, err error) {
	err = s.eachIncident("WHERE id = ? AND outcome != ?", []any{id, incident.Pending}, func(record evidence.Incident) error {
		found = record
		return nil
	})
	if err == nil && found.ID == "" {
		err = unknown(id)
	}
	return found, err
}

func (s *Store) events(clause string, arguments ...any) ([]evidence.Event, error) {
	events := []evidence.Event{}
	err := s.eachRow("SELECT number, incident, document FROM events "+clause, arguments, func(rows *sql.Rows) error {
		var document []byte
		var event evidence.Event
		if err := rows.Scan(&event.Number, &event.Incident, &document); err != nil {
			return err
		}
		err := json.Unmarshal(document, &event)
		events = append(events, event.Rewrite(incident.Inert))
		return err
	})
	return events, err
}

func (s *Store) lastAlerts() ([]evidence.Event, error) {
	return s.events("WHERE incident = '' AND document ->> 'kind' = ? ORDER BY number DESC LIMIT ?", evidence.KindAlert, maxAlerts)
}

// Story is an incident with its timeline.
type Story struct {
	evidence.Incident
	Events []evidence.Event `json:"events"`
}

// Story returns one incident's, with the events in the order of their times.
func (s *Store) Story(id string) (story Story, err error) {
	if story.Incident, err = s.Get(id); err != nil {
		return story, err
	}
	story.Events, err = s.events("WHERE incident = ? ORDER BY number", id)
	slices.SortStableFunc(story.Events, func(a, b evidence.Event) int { return a.Time.Compare(b.Time) })
	return story, err
}

// EventsAfter returns up to limit events, in the order in which they were stored.
func (s *Store) EventsAfter(number int64, limit int) ([]evidence.Event, error) {
	return s.events("WHERE number > ? ORDER BY number LIMIT ?", number, limit)
}

// Prelude returns the events of the same incident that were stored before this one.
func (s *Store) Prelude(event evidence.Event) ([]evidence.Event, error) {
	return s.events("WHERE incident = ? AND number < ? ORDER BY number", event.Incident, event.Number)
}

// LastEvent is the number of the newest event that was ever stored.
func (s *Store) LastEvent() (number int64, err error) {
	err = s.db.Load().QueryRow("SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'events'").Scan(&number)
	return number, err
}

// Pieces returns an incident's raw evidence from the given sources, in order.
func (s *Store) Pieces(id string, sources ...evidence.Source) (pieces []evidence.Piece, err error) {
	wanted, _ := json.Marshal(sources)
	err = s.eachRow(`SELECT source, time, name, data FROM pieces
		WHERE incident = ? AND source IN (SELECT value FROM json_each(?)) ORDER BY rowid`, []any{id, string(wanted)},
		func(rows *sql.Rows) error {
			var piece evidence.Piece
			var nanoseconds int64
			err := rows.Scan(&piece.Source, &nanoseconds, &piece.Name, &piece.Data)
			piece.Time = time.Unix(0, nanoseconds).UTC()
			pieces = append(pieces, piece)
			return err
		})
	slices.SortStableFunc(pieces, func(a, b evidence.Piece) int { return a.Time.Compare(b.Time) })
	return pieces, err
}
