package incident

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	_ "modernc.org/sqlite" // registers the driver
)

// migrations[n] takes a database from version n to n+1. Never change one that has been released.
var migrations = []string{`
	CREATE TABLE incidents (
		number    INTEGER PRIMARY KEY AUTOINCREMENT,
		id        TEXT NOT NULL UNIQUE,
		time      INTEGER NOT NULL, -- Unix milliseconds
		patch     TEXT NOT NULL,
		source_ip TEXT NOT NULL,
		outcome   TEXT NOT NULL,
		document  TEXT NOT NULL     -- the Incident, as JSON
	) STRICT;
	CREATE INDEX incidents_by_time ON incidents (time);
	CREATE INDEX incidents_by_source ON incidents (source_ip);
	CREATE INDEX incidents_by_outcome ON incidents (outcome);`,
}

// Store is the SQLite database of incidents.
type Store struct{ db *sql.DB }

func open(path, options string) (*Store, int, error) {
	location := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)&" + options}
	db, err := sql.Open("sqlite", location.String())
	if err != nil {
		return nil, 0, err
	}
	db.SetMaxOpenConns(1)
	var version int
	if err = db.QueryRow("PRAGMA user_version").Scan(&version); err == nil && version > len(migrations) {
		err = fmt.Errorf("its format, version %d, is newer than this kipper's", version)
	}
	if err != nil {
		db.Close()
		return nil, 0, fmt.Errorf("%s: %w", path, err)
	}
	return &Store{db}, version, nil
}

// Open opens the store for the controller, making or upgrading it as needed.
func Open(path string) (*Store, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	store, version, err := open(path, "_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)")
	if err != nil {
		return nil, err
	}
	for ; err == nil && version < len(migrations); version++ {
		_, err = store.db.Exec(fmt.Sprintf("BEGIN; %s; PRAGMA user_version = %d; COMMIT", migrations[version], version+1))
	}
	if err == nil {
		_, err = store.db.Exec(`UPDATE incidents SET outcome = ?1, document = json_set(document,
			'$.outcome', ?1, '$.reason', 'the controller ended during the hand-off') WHERE outcome = ?2`, Failed, Pending)
	}
	if err != nil {
		store.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return store, nil
}

// Close closes it.
func (s *Store) Close() error { return s.db.Close() }

// save adds or updates the incidents, all or none.
func (s *Store) save(incidents []Incident) error {
	transaction, err := s.db.Begin()
	if err != nil {
		return err
	}
	defer transaction.Rollback()
	for _, incident := range incidents {
		document, err := json.Marshal(incident)
		if err != nil {
			return err
		}
		if _, err := transaction.Exec(`INSERT INTO incidents (id, time, patch, source_ip, outcome, document)
			VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET outcome = ?5, document = ?6`,
			incident.ID, incident.Time.UnixMilli(), incident.Patch, incident.SourceIP, incident.Outcome, string(document),
		); err != nil {
			return err
		}
	}
	return transaction.Commit()
}

// trim deletes all but `keep` incidents. Those that reached no decoy go first, then the oldest.
func (s *Store) trim(keep int) (deleted int64, err error) {
	var count int
	if err := s.db.QueryRow("SELECT count(*) FROM incidents").Scan(&count); err != nil || count <= keep {
		return 0, err
	}
	result, err := s.db.Exec(`DELETE FROM incidents WHERE number IN
		(SELECT number FROM incidents ORDER BY outcome NOT IN (?, ?), number LIMIT ?)`, Observed, Refused, count-keep)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// Filter picks incidents. A zero field picks all.
type Filter struct {
	ID, Patch, SourceIP string
	Outcome             Outcome
	Since               time.Time
	// Newest keeps only that many.
	Newest int
}

// List reads incidents, oldest first. It works whether or not a controller is running.
func List(path string, filter Filter) ([]Incident, error) {
	incidents := []Incident{}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return incidents, nil
	} else if err != nil {
		return nil, err
	}
	store, version, err := open(path, "mode=ro")
	if err != nil {
		return nil, err
	}
	defer store.Close()
	if version == 0 {
		return incidents, nil
	}

	query, arguments := "SELECT document FROM incidents WHERE outcome != ?", []any{Pending}
	for column, value := range map[string]string{
		"id": filter.ID, "patch": filter.Patch, "source_ip": filter.SourceIP, "outcome": string(filter.Outcome),
	} {
		if value != "" {
			query, arguments = query+" AND "+column+" = ?", append(arguments, value)
		}
	}
	if !filter.Since.IsZero() {
		query, arguments = query+" AND time >= ?", append(arguments, filter.Since.UnixMilli())
	}
	query += " ORDER BY number DESC"
	if filter.Newest > 0 {
		query, arguments = query+" LIMIT ?", append(arguments, filter.Newest)
	}
	rows, err := store.db.Query(query, arguments...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var document []byte
		var incident Incident
		if err := errors.Join(rows.Scan(&document), json.Unmarshal(document, &incident)); err != nil {
			return nil, err
		}
		incidents = append(incidents, incident)
	}
	slices.Reverse(incidents)
	return incidents, rows.Err()
}
