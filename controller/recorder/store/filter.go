package store

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

const maxSearchBytes = 256

// Filter picks incidents. A zero field picks all.
type Filter struct {
	// Patch is in any case.
	Patch   string
	Source  netip.Prefix
	Outcome incident.Outcome
	// Severity is the lowest to pick.
	Severity     evidence.Severity
	Since, Until time.Time
	// Text is words that stand in a row in what a visitor sent or did.
	Text string
	// Before and After pick those that were stored before, or after, the one with this ID.
	Before, After string
	// Either of these keeps only that many.
	Newest, Oldest int
}

// Query is a filter as a person types it, on a command line or in the console.
type Query struct{ Patch, Source, Outcome, Severity, Since, Until, Text string }

// Filter reads it. An error starts with the name of the field that is wrong.
func (q Query) Filter(now time.Time) (f Filter, err error) {
	for _, field := range []struct {
		name, text string
		read       func(string) error
	}{
		{"patch", q.Patch, func(text string) error { f.Patch = text; return nil }},
		{"source", q.Source, func(text string) (err error) { f.Source, err = ParseSource(text); return err }},
		{"outcome", strings.ToLower(q.Outcome), f.setOutcome},
		{"severity", strings.ToLower(q.Severity), func(text string) error { return f.Severity.UnmarshalText([]byte(text)) }},
		{"since", q.Since, func(text string) (err error) { f.Since, err = parseMoment(text, now); return err }},
		{"until", q.Until, func(text string) (err error) { f.Until, err = parseMoment(text, now); return err }},
		{"text", q.Text, f.setText},
	} {
		if text := strings.TrimSpace(field.text); text != "" {
			if err := field.read(text); err != nil {
				return f, fmt.Errorf("%s: %w", field.name, err)
			}
		}
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return f, errors.New("until: it must be later than since; a date stands for that day's start")
	}
	return f, nil
}

func (f *Filter) setOutcome(text string) error {
	outcomes := []incident.Outcome{incident.Decoy, incident.Observed, incident.Refused, incident.Failed}
	if f.Outcome = incident.Outcome(text); !slices.Contains(outcomes, f.Outcome) {
		return fmt.Errorf("%q is not one of %v", text, outcomes)
	}
	return nil
}

func (f *Filter) setText(text string) error {
	if len(text) > maxSearchBytes {
		return fmt.Errorf("it is over %d bytes", maxSearchBytes)
	}
	if f.Text = text; phrase(text) == "" {
		return fmt.Errorf("%q has no letter or digit, and a search goes by words", text)
	}
	return nil
}

// ParseSource reads an address or a prefix, also as a log or a report writes it: with a port, or with [.] for its dots.
func ParseSource(text string) (netip.Prefix, error) {
	plain := strings.ReplaceAll(text, "[.]", ".")
	if endpoint, err := netip.ParseAddrPort(plain); err == nil {
		plain = endpoint.Addr().String()
	}
	var network config.Network
	if network.UnmarshalText([]byte(strings.Trim(plain, "[]"))) != nil {
		return netip.Prefix{}, fmt.Errorf("%q is not an IP address, or a prefix such as 192.0.2.0/24", text)
	}
	return network.Prefix, nil
}

var momentLayouts = []string{"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

// parseMoment reads an age, a date or a time. An age of zero sets no limit.
func parseMoment(text string, now time.Time) (time.Time, error) {
	var age config.Duration
	if age.UnmarshalText([]byte(strings.TrimSuffix(text, " ago"))) == nil && age.Duration >= 0 {
		if age.Duration == 0 {
			return time.Time{}, nil
		}
		return now.Add(-age.Duration), nil
	}
	plain := strings.Replace(strings.TrimSuffix(strings.ToUpper(text), " UTC"), " ", "T", 1)
	for _, layout := range momentLayouts {
		if parsed, err := time.Parse(layout, plain); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q must be like 24h, 7d, 2026-12-25 or 2026-12-25 15:04", text)
}

// Picks applies the fields that need nothing but the incident.
func (f Filter) Picks(i evidence.Incident) bool {
	source, _ := netip.ParseAddr(i.SourceIP)
	return strings.EqualFold(cmp.Or(f.Patch, i.Patch), i.Patch) && (!f.Source.IsValid() || f.Source.Contains(source.WithZone(""))) &&
		cmp.Or(f.Outcome, i.Outcome) == i.Outcome && i.Severity >= f.Severity && !i.Time.Before(f.Since) && (f.Until.IsZero() || i.Time.Before(f.Until))
}

// index is chosen here, as SQLite cannot know which condition picks the fewest.
func (f Filter) index() string {
	switch {
	case f.Severity > evidence.Probe:
		return "serious_facts"
	case f.Source.IsSingleIP():
		return "incidents_by_source"
	case f.Newest+f.Oldest == 0 && time.Since(f.Since) < 24*time.Hour:
		return "incidents_by_time"
	}
	return "facts"
}

// byFacts selects the numbers that all fields but Text pick.
func (f Filter) byFacts() (query string, arguments []any) {
	var conditions []string
	add := func(wanted bool, condition string, values ...any) {
		if wanted {
			conditions, arguments = append(conditions, condition), append(arguments, values...)
		}
	}
	add(f.Source.IsSingleIP() && f.Severity == evidence.Probe, "source_ip = ?", f.Source.Addr().String())
	if f.Source.IsValid() {
		first, last := packedRange(f.Source)
		add(true, "address BETWEEN ? AND ?", first, last)
	}
	add(f.Patch != "", "patch = ? COLLATE NOCASE", f.Patch)
	add(f.Outcome != "", "outcome = ?", f.Outcome)
	add(f.Severity > evidence.Probe, "severity > 0 AND severity >= ?", int(f.Severity))
	add(!f.Since.IsZero(), "time >= ?", f.Since.UnixMilli())
	add(!f.Until.IsZero(), "time < ?", f.Until.UnixMilli())
	add(f.Before != "", "number < (SELECT number FROM incidents WHERE id = ?)", f.Before)
	add(f.After != "", "number > (SELECT number FROM incidents WHERE id = ?)", f.After)
	add(true, "outcome != ?", incident.Pending)
	return "SELECT number FROM incidents INDEXED BY " + f.index() + " WHERE " + strings.Join(conditions, " AND "), arguments
}

func (f Filter) clause() (string, []any) {
	picked, arguments := f.byFacts()
	order := "number"
	if f.Text != "" {
		picked = "SELECT DISTINCT rowid >> 32 FROM words WHERE words MATCH ? AND rowid >> 32 IN (" + picked + ")"
		arguments, order = append([]any{phrase(f.Text)}, arguments...), "rowid"
	}
	if f.Newest > 0 {
		picked, arguments = picked+" ORDER BY "+order+" DESC LIMIT ?", append(arguments, f.Newest)
	} else if f.Oldest > 0 {
		picked, arguments = picked+" ORDER BY "+order+" LIMIT ?", append(arguments, f.Oldest)
	}
	return "WHERE number IN (" + picked + ") ORDER BY number", arguments
}
