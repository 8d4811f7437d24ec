package store

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

// ErrUnknown means that no incident has an ID.
var ErrUnknown = errors.New("there is no incident")

func unknown(id string) error { return fmt.Errorf("%w %q", ErrUnknown, id) }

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

// IDs returns those of the incidents that a filter picks, oldest first.
func (s *Store) IDs(filter Filter) ([]string, error) {
	clause, arguments := filter.clause()
	return s.texts("SELECT id FROM incidents "+clause, arguments...)
}

// Patches returns each honey-patch and trap that an incident began with.
func (s *Store) Patches() ([]string, error) {
	return s.texts("SELECT DISTINCT patch FROM tallies WHERE count > 0 ORDER BY 1")
}

func (s *Store) texts(query string, arguments ...any) ([]string, error) {
	texts := []string{}
	err := s.eachRow(query, arguments, func(rows *sql.Rows) error {
		texts = append(texts, "")
		return rows.Scan(&texts[len(texts)-1])
	})
	return texts, err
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
