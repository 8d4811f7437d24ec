package store

import (
	"database/sql"
	"slices"
	"time"

	"kipper/controller/common/evidence"
)

const (
	rankedSources = 8
	maxSteps      = 48
)

// stepChoices are in hours. Beyond the last, a step is whole days.
var stepChoices = []int64{1, 2, 4, 12, 24}

// Span is a stretch of time in whole hours, counted from 1970. End is the first that lies outside.
type Span struct{ First, End int64 }

// HourOf returns the hour that holds a moment.
func HourOf(moment time.Time) int64 { return moment.Unix() / 3600 }

// Start is its first moment.
func (s Span) Start() time.Time { return time.Unix(s.First*3600, 0).UTC() }

func (s Span) stepHours() int64 {
	least := (s.End - s.First + maxSteps - 1) / maxSteps
	if at := slices.IndexFunc(stepChoices, func(hours int64) bool { return hours >= least }); at >= 0 {
		return stepChoices[at]
	}
	return (least + 23) / 24 * 24
}

// Overview sums up the attacks of a span. It leaves out the admin's own tests.
type Overview struct {
	StepHours int64    `json:"step_hours"`
	Buckets   []Bucket `json:"buckets"`
	Patches   []Ranked `json:"patches"`
	Ranking
}

// Bucket counts the incidents of one step, indexed by their severity.
type Bucket struct {
	Time   time.Time                  `json:"time"`
	Counts [evidence.Safety + 1]int64 `json:"counts"`
}

// Ranked is a flaw or a source, with its number of incidents, and of those that were more than probes.
type Ranked struct {
	Name    string `json:"name"`
	Count   int64  `json:"count"`
	Serious int64  `json:"serious"`
}

// Ranking is some of a span's sources, and how many there are. Those who did more than probe come first.
type Ranking struct {
	Sources     []Ranked `json:"sources"`
	SourceCount int64    `json:"source_count"`
}

// FirstHour is that of the oldest incident, or else the given one.
func (s *Store) FirstHour(otherwise int64) (hour int64, err error) {
	err = s.db.Load().QueryRow("SELECT coalesce(min(hour), ?) FROM tallies", otherwise).Scan(&hour)
	return hour, err
}

// Overview divides the span into at most 48 steps.
func (s *Store) Overview(span Span) (overview Overview, err error) {
	overview.StepHours = span.stepHours()
	for hour := span.First; hour < span.End; hour += overview.StepHours {
		overview.Buckets = append(overview.Buckets, Bucket{Time: Span{First: hour}.Start()})
	}
	const inSpan = "FROM tallies WHERE hour >= ?1 AND hour < ?2 AND count > 0 AND NOT test"
	if err = s.eachRow("SELECT (hour - ?1) / ?3, severity, sum(count) "+inSpan+" GROUP BY 1, 2",
		[]any{span.First, span.End, overview.StepHours}, func(rows *sql.Rows) error {
			var step, severity, count int64
			err := rows.Scan(&step, &severity, &count)
			overview.Buckets[step].Counts[severity] += count
			return err
		}); err != nil {
		return overview, err
	}
	overview.Patches, err = s.rank("SELECT patch, sum(count), sum(count * (severity > 0)) "+inSpan+" GROUP BY patch ORDER BY 2 DESC, 1", span.First, span.End)
	if err == nil {
		overview.Ranking, err = s.Sources(span, 0, rankedSources)
	}
	return overview, err
}

// Sources returns up to limit of a span's sources, after the first `skip`.
func (s *Store) Sources(span Span, skip, limit int) (ranking Ranking, err error) {
	const inSpan = "FROM incidents INDEXED BY incidents_by_source WHERE time >= ?1 * 3600000 AND time < ?2 * 3600000 AND NOT test"
	ranking.Sources, err = s.rank("SELECT source_ip, count(*), sum(severity > 0) "+inSpan+" GROUP BY source_ip ORDER BY 3 DESC, 2 DESC LIMIT ?3 OFFSET ?4",
		span.First, span.End, limit, skip)
	if err == nil {
		err = s.db.Load().QueryRow("SELECT count(DISTINCT source_ip) "+inSpan, span.First, span.End).Scan(&ranking.SourceCount)
	}
	return ranking, err
}

func (s *Store) rank(query string, arguments ...any) ([]Ranked, error) {
	ranking := []Ranked{}
	err := s.eachRow(query, arguments, func(rows *sql.Rows) error {
		var ranked Ranked
		err := rows.Scan(&ranked.Name, &ranked.Count, &ranked.Serious)
		ranking = append(ranking, ranked)
		return err
	})
	return ranking, err
}

// History is all that is stored of one source, in short. Its name is the address.
type History struct {
	Ranked
	First time.Time `json:"first,omitzero"`
	Last  time.Time `json:"last,omitzero"`
}

// History counts the admin's own tests too.
func (s *Store) History(source string) (history History, err error) {
	var first, last int64
	history.Name = source
	err = s.db.Load().QueryRow(`SELECT count(*), coalesce(sum(severity > 0), 0), coalesce(min(time), 0), coalesce(max(time), 0)
		FROM incidents WHERE source_ip = ?`, source).Scan(&history.Count, &history.Serious, &first, &last)
	if history.Count > 0 {
		history.First, history.Last = time.UnixMilli(first).UTC(), time.UnixMilli(last).UTC()
	}
	return history, err
}
