// Package store keeps incidents and their evidence in SQLite.
package store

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
	"sync/atomic"
	"time"

	"modernc.org/sqlite"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"

	codes "modernc.org/sqlite/lib"
)

const (
	// The log is cut back to this after a burst, so that the quota describes the disk's use.
	forWriting = "_pragma=journal_mode(WAL)&_pragma=synchronous(NORMAL)&_pragma=journal_size_limit(4194304)&_txlock=immediate"
	forReading = "mode=ro"
	maxReaders = 3
)

// Store is the SQLite database of incidents.
type Store struct {
	// MakeFolder makes its folder again after that has been deleted.
	MakeFolder func() error
	// IsNew means that it did not exist before it was opened.
	IsNew bool

	// The writer replaces db, and the reader's, when it mends the store.
	db     atomic.Pointer[sql.DB]
	reader *Store
	path   string
	files  [len(fileEndings)]fs.FileInfo
}

func open(path, options string) (*Store, int, error) {
	// The folder is the recorder's, and a command that root runs must not be led out of it.
	if target, err := os.Readlink(path); err == nil {
		return nil, 0, fmt.Errorf("%s is a link to %q\nhint: put the file itself there, or link the whole folder", path, target)
	}
	location := url.URL{Scheme: "file", Path: path, RawQuery: "_pragma=busy_timeout(5000)&_pragma=temp_store(memory)&" + options}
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
		return nil, 0, fmt.Errorf("%s: %w", path, withHint(err))
	}
	store := &Store{IsNew: version == 0, path: path}
	store.db.Store(db)
	return store, version, nil
}

// Open opens the store for writing, making or upgrading it as needed.
func Open(path string) (*Store, error) {
	makeFolder := func() error { return os.MkdirAll(filepath.Dir(path), 0o700) }
	if err := makeFolder(); err != nil {
		return nil, err
	}
	store, err := upgraded(path, forWriting)
	if err == nil {
		store.files, store.MakeFolder = filesAt(path), makeFolder
	}
	return store, err
}

func upgraded(path, options string) (*Store, error) {
	store, version, err := open(path, options)
	if err != nil || version == len(migrations) {
		return store, err
	}
	if err := store.inTransaction(func(transaction *sql.Tx) error {
		// A command and the controller can get here together.
		err := transaction.QueryRow("PRAGMA user_version").Scan(&version)
		for ; err == nil && version < len(migrations); version++ {
			_, err = transaction.Exec(fmt.Sprintf("%s; PRAGMA user_version = %d", migrations[version], version+1))
		}
		return err
	}); err != nil {
		store.Close()
		return nil, fmt.Errorf("upgrading %s: %w", path, err)
	}
	return store, nil
}

// Read opens the store for reading, whether or not a controller is running. One that does not
// exist reads as empty, and one of an earlier format is upgraded.
func Read(path string) (*Store, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return upgraded(path, "mode=memory")
	} else if err != nil {
		return nil, err
	}
	store, version, err := open(path, forReading)
	// On a full disk SQLite cannot make the index of its log. With an empty log it needs none.
	if log, _ := os.Stat(path + "-wal"); lacksRoom(err) && (log == nil || log.Size() == 0) {
		store, version, err = open(path, forReading+"&immutable=1")
	}
	if err == nil && version < len(migrations) {
		store.Close()
		return Open(path)
	}
	return store, err
}

// Reader opens the store again for the controller's console and outputs, which read at the same
// time. Call it once, and close the result.
func (s *Store) Reader() (_ *Store, err error) {
	if s.reader, _, err = open(s.path, forReading); err == nil {
		s.reader.db.Load().SetMaxOpenConns(maxReaders)
	}
	return s.reader, err
}

func hasCode(err error, wanted ...int) bool {
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && slices.Contains(wanted, failure.Code()&0xff)
}

func lacksRoom(err error) bool {
	return hasCode(err, codes.SQLITE_FULL, codes.SQLITE_IOERR, codes.SQLITE_CANTOPEN)
}

func isDamaged(err error) bool { return hasCode(err, codes.SQLITE_CORRUPT, codes.SQLITE_NOTADB) }

func withHint(err error) error {
	if !isDamaged(err) {
		return err
	}
	return fmt.Errorf("%w\nhint: the store is damaged; move it away, and read what is left with sqlite3's .recover", err)
}

// Close closes it.
func (s *Store) Close() error { return s.db.Load().Close() }

func (s *Store) inTransaction(work func(*sql.Tx) error) error {
	transaction, err := s.db.Load().Begin()
	if err != nil {
		return err
	}
	defer transaction.Rollback()
	if err := work(transaction); err != nil {
		return err
	}
	return transaction.Commit()
}

// Save stores the changes, all or none.
func (s *Store) Save(changes ...evidence.Change) error {
	return s.inTransaction(func(transaction *sql.Tx) error { return save(transaction, changes) })
}

func save(transaction *sql.Tx, changes []evidence.Change) (err error) {
	prepared := map[string]*sql.Stmt{}
	execute := func(query string, arguments ...any) {
		if err == nil && prepared[query] == nil {
			prepared[query], err = transaction.Prepare(query)
		}
		if err == nil {
			_, err = prepared[query].Exec(arguments...)
		}
	}
	document := func(value any) string {
		text, encodingErr := json.Marshal(value)
		err = errors.Join(err, encodingErr)
		return string(text)
	}
	for _, change := range changes {
		id := ""
		if i := change.Incident; i != nil {
			id = i.ID
			// The word that an attempt is pending can come after its outcome, by another way.
			execute(`INSERT INTO incidents (id, time, patch, source_ip, outcome, document, severity, test, live, address)
				VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
				ON CONFLICT (id) DO UPDATE SET outcome = ?5, document = ?6, severity = ?7, live = ?9 WHERE ?5 != 'pending'`,
				id, i.Time.UnixMilli(), i.Patch, i.SourceIP, i.Outcome, document(i), int(i.Severity), i.Test, i.Live(), packed(i.SourceIP))
		}
		for _, event := range change.Events {
			execute("INSERT INTO events (incident, document) VALUES (?, ?)", id, document(event))
		}
		if id != "" && len(change.Events) > 0 {
			// The last event's number makes the row's id unique.
			execute(`INSERT INTO words (rowid, text)
				VALUES ((SELECT number << 32 FROM incidents WHERE id = ?) + (last_insert_rowid() & 0xffffffff), ?)`, id, wordsOf(change))
		}
		for _, piece := range change.Pieces {
			execute("INSERT INTO pieces VALUES (?, ?, ?, ?, coalesce(?, x''))", id, piece.Source, piece.Time.UnixNano(), piece.Name, piece.Data)
		}
	}
	return err
}

// interrupted closes the incidents that a controller left open when it died.
func (s *Store) interrupted() (changes []evidence.Change, err error) {
	err = s.eachIncident("WHERE live", nil, func(record evidence.Incident) error {
		if record.Outcome == incident.Pending {
			record.Blockable = false
			record.Outcome, record.Reason = incident.Failed, "the controller ended during the hand-off"
			changes = append(changes, evidence.Concluded(record))
		} else {
			record.Ended, record.End = time.Now().UTC(), "the controller died"
			changes = append(changes, evidence.Change{Incident: &record, Events: []evidence.Event{evidence.Ending(record)}})
		}
		return nil
	})
	return changes, err
}

// Hold keeps incidents from being deleted, or lets them be again: all of them, or none.
func (s *Store) Hold(held bool, ids ...string) error {
	return s.inTransaction(func(transaction *sql.Tx) error {
		for _, id := range ids {
			result, err := transaction.Exec("UPDATE incidents SET held = ? WHERE id = ?", held, id)
			if err != nil {
				return err
			}
			if count, _ := result.RowsAffected(); count == 0 {
				return unknown(id)
			}
		}
		return nil
	})
}

// Cursor returns the last event that an output has dealt with. A new output starts at the present.
func (s *Store) Cursor(output string) (event int64, err error) {
	err = s.db.Load().QueryRow("SELECT event FROM cursors WHERE output = ?", output).Scan(&event)
	if errors.Is(err, sql.ErrNoRows) {
		if event, err = s.LastEvent(); err == nil {
			// On a full disk the next SetCursor makes up for this one.
			_ = s.SetCursor(output, event)
		}
	}
	return event, err
}

// SetCursor moves it.
func (s *Store) SetCursor(output string, event int64) error {
	_, err := s.db.Load().Exec("INSERT OR REPLACE INTO cursors VALUES (?, ?)", output, event)
	return err
}
