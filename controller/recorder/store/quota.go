package store

import (
	"database/sql"
	"fmt"
	"strings"
	"time"

	"kipper/controller/common/evidence"
)

const (
	// One transaction deletes no more than this, so that new incidents do not wait long.
	maxDeletions = 2000
	maxNamed     = 50
	// Alerts and reports of deletions belong to no incident, and are bounded by this.
	maxNotices = 10_000

	leastWorth = "WHERE NOT held AND NOT live ORDER BY severity, outcome IN ('decoy', 'failed'), number"
)

// Quota is what the store may hold. A zero Retention sets no age.
type Quota struct {
	Incidents int64
	Bytes     int64
	Retention time.Duration
}

// Usage is what it holds.
type Usage struct {
	Incidents int64 `json:"incidents"`
	Bytes     int64 `json:"bytes"`
}

type querier interface {
	QueryRow(query string, arguments ...any) *sql.Row
}

func usedBytes(db querier) (bytes int64, err error) {
	err = db.QueryRow("SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size").Scan(&bytes)
	return bytes, err
}

// Usage measures the store.
func (s *Store) Usage() (usage Usage, err error) {
	if err = s.db.Load().QueryRow("SELECT coalesce(sum(count), 0) FROM tallies").Scan(&usage.Incidents); err == nil {
		usage.Bytes, err = usedBytes(s.db.Load())
	}
	return usage, err
}

// deletion is the incidents that went for one reason.
type deletion struct {
	reason string
	count  int64
	// named are the first of those that were more than probes.
	named   []string
	serious int
}

func (d *deletion) take(transaction *sql.Tx, clause string, arguments ...any) (taken int64, err error) {
	rows, err := transaction.Query("DELETE FROM incidents WHERE number IN (SELECT number FROM incidents "+clause+") RETURNING id, severity", arguments...)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	for ; rows.Next(); taken++ {
		var id string
		var severity evidence.Severity
		if err := rows.Scan(&id, &severity); err != nil {
			return 0, err
		}
		if severity > evidence.Probe {
			if d.serious++; len(d.named) < maxNamed {
				d.named = append(d.named, id)
			}
		}
	}
	d.count += taken
	return taken, rows.Err()
}

func (d *deletion) event(now time.Time) evidence.Event {
	event := evidence.Event{Time: now.UTC(), Kind: evidence.KindDeletion, Text: fmt.Sprintf("deleted %d incidents %s", d.count, d.reason)}
	if d.serious > 0 {
		event.Severity = evidence.Interaction
		event.Text += fmt.Sprintf("; %d were more than probes: %s", d.serious, strings.Join(d.named, " "))
	}
	return event
}

// trimming is what one round of trim did.
type trimming struct {
	deleted int64
	reports []evidence.Event
	// stuck means that a quota is passed, and all that is left is held or live.
	stuck bool
}

// trim deletes what is too old or too much, and stores a report of it in the same transaction. It
// goes a hundredth below a quota, so that a full store does not report at every probe.
func (s *Store) trim(quota Quota, now time.Time) (done trimming, err error) {
	usage, err := s.Usage()
	if err != nil {
		return done, err
	}
	old, many, large := deletion{reason: "older than evidence.retention"}, deletion{reason: "over evidence.incidents"}, deletion{reason: "over evidence.total_mb"}
	err = s.inTransaction(func(transaction *sql.Tx) (err error) {
		if quota.Retention > 0 {
			_, err = old.take(transaction, "INDEXED BY incidents_by_time WHERE time < ? AND NOT held AND NOT live LIMIT ?",
				now.Add(-quota.Retention).UnixMilli(), maxDeletions)
		}
		if old.count == maxDeletions {
			// More may have expired, and must go before anything else does.
			usage = Usage{}
		}
		if excess := usage.Incidents - old.count - quota.Incidents; err == nil && excess > 0 {
			_, err = many.take(transaction, leastWorth+" LIMIT ?", min(excess+quota.Incidents/100, maxDeletions))
			done.stuck = many.count == 0
		}
		for err == nil && usage.Bytes > quota.Bytes && large.count < maxDeletions {
			var used, taken int64
			if used, err = usedBytes(transaction); err != nil || used <= quota.Bytes-quota.Bytes/100 {
				break
			}
			if taken, err = large.take(transaction, leastWorth+" LIMIT 1"); taken == 0 {
				done.stuck = used > quota.Bytes
				break
			}
		}
		for _, each := range []deletion{old, many, large} {
			if done.deleted += each.count; each.count > 0 {
				done.reports = append(done.reports, each.event(now))
			}
		}
		if err == nil && done.deleted > 0 {
			_, err = transaction.Exec("DELETE FROM tallies WHERE count = 0")
		}
		if err == nil {
			_, err = transaction.Exec(`DELETE FROM events WHERE incident = '' AND number <=
				(SELECT number FROM events WHERE incident = '' ORDER BY number DESC LIMIT 1 OFFSET ?)`, maxNotices)
		}
		if err != nil {
			return err
		}
		return save(transaction, []evidence.Change{{Events: done.reports}})
	})
	if err != nil {
		return trimming{}, err
	}
	return done, nil
}
