package store

import (
	"database/sql"
	"errors"
	"time"

	"kipper/controller/common/evidence"
)

const maxRanked = 8

// Overview sums up the attacks of a period. It leaves out the admin's own tests.
type Overview struct {
	StepHours int      `json:"step_hours"`
	Buckets   []Bucket `json:"buckets"`
	Patches   []Ranked `json:"patches"`
	Sources   []Ranked `json:"sources"`
}

// Bucket counts the incidents of one step, indexed by their severity.
type Bucket struct {
	Time   time.Time                  `json:"time"`
	Counts [evidence.Safety + 1]int64 `json:"counts"`
}

// Ranked is a flaw or a source, with its number of incidents.
type Ranked struct {
	Name  string `json:"name"`
	Count int64  `json:"count"`
}

// Overview covers `steps` steps of stepHours each. The last ends with the hour that holds `now`.
func (s *Store) Overview(now time.Time, steps, stepHours int) (Overview, error) {
	first := now.Unix()/3600 + 1 - int64(steps*stepHours)
	overview := Overview{StepHours: stepHours, Buckets: make([]Bucket, steps)}
	for i := range overview.Buckets {
		overview.Buckets[i].Time = time.Unix((first+int64(i*stepHours))*3600, 0).UTC()
	}
	err := s.eachRow(`SELECT (hour - ?1) / ?2, severity, sum(count) FROM tallies WHERE hour >= ?1 AND NOT test GROUP BY 1, 2`,
		[]any{first, stepHours}, func(rows *sql.Rows) error {
			var step, severity, count int64
			err := rows.Scan(&step, &severity, &count)
			// A clock that was set back leaves incidents in the future.
			overview.Buckets[min(step, int64(steps-1))].Counts[severity] += count
			return err
		})
	var patchesErr, sourcesErr error
	overview.Patches, patchesErr = s.rank(
		"SELECT patch, sum(count) FROM tallies WHERE hour >= ? AND count > 0 AND NOT test GROUP BY patch", first)
	overview.Sources, sourcesErr = s.rank(
		"SELECT source_ip, count(*) FROM incidents INDEXED BY incidents_by_source WHERE time >= ? AND NOT test GROUP BY source_ip",
		first*time.Hour.Milliseconds())
	return overview, errors.Join(err, patchesErr, sourcesErr)
}

func (s *Store) rank(query string, since int64) ([]Ranked, error) {
	ranking := []Ranked{}
	err := s.eachRow(query+" ORDER BY 2 DESC LIMIT ?", []any{since, maxRanked}, func(rows *sql.Rows) error {
		var ranked Ranked
		err := rows.Scan(&ranked.Name, &ranked.Count)
		ranking = append(ranking, ranked)
		return err
	})
	return ranking, err
}
