// Package coverage shows what the traps would have caught in an access log. It sends nothing.
package coverage

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"

	"kipper/controller/common/incident"
	"kipper/controller/common/trap"
)

const (
	// Each table counts this many names. Later ones are counted together.
	maxNames  = 1_000_000
	otherName = "(others)"
	maxShown  = 20
	// A longer path is counted by its start.
	maxPathBytes = 200
)

// Row counts the requests of one trap, source or path. Answered are those that a decoy would have answered.
type Row struct {
	Name     string   `json:"name"`
	Requests int      `json:"requests"`
	Answered int      `json:"answered"`
	Sources  int      `json:"sources"`
	Traps    []string `json:"traps,omitempty"`
}

// Report has each table with its largest rows first.
type Report struct {
	Requests    int `json:"requests"`
	UnreadLines int `json:"unread_lines"`
	Caught      Row `json:"caught"`

	ByTrap   []Row `json:"by_trap"`
	BySource []Row `json:"by_source"`
	// Served are the matches that production answered with 200, and Missed the paths that it refused and no trap takes.
	Served []Row `json:"answered_200"`
	Missed []Row `json:"missed"`
}

type table struct {
	rows map[string]*Row
	seen map[[2]string]bool
}

func (t *table) add(name, source string, rule *trap.Rule) {
	if t.rows == nil {
		t.rows, t.seen = map[string]*Row{}, map[[2]string]bool{}
	}
	if name = incident.Printable([]byte(incident.Shorten(name, maxPathBytes))); t.rows[name] == nil && len(t.rows) >= maxNames {
		name = otherName
	}
	if t.rows[name] == nil {
		t.rows[name] = &Row{Name: name}
	}
	row := t.rows[name]
	row.Requests++
	// A copy, as the text is part of a whole line.
	if pair := [2]string{name, strings.Clone(source)}; !t.seen[pair] && len(t.seen) < 4*maxNames {
		t.seen[pair] = true
		row.Sources++
	}
	if rule != nil && rule.Answers {
		row.Answered++
	}
	if rule != nil && !slices.Contains(row.Traps, rule.Trap.ID) {
		row.Traps = append(row.Traps, rule.Trap.ID)
	}
}

func (t *table) sorted(weight func(Row) int) []Row {
	rows := []Row{}
	for row := range maps.Values(t.rows) {
		rows = append(rows, *row)
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(weight(b)-weight(a), b.Requests-a.Requests, strings.Compare(a.Name, b.Name))
	})
	return rows
}

// Read goes through the logs. "-" is standard input.
func Read(set *trap.Set, logs []string) (report Report, err error) {
	var caught, byTrap, bySource, served, missed table
	take := func(e entry) {
		report.Requests++
		rules := set.Find(e.request)
		if len(rules) == 0 {
			if trap.IsNoPage(e.status) && e.path != "" {
				missed.add(e.path, e.source, nil)
			}
			return
		}
		rule := &rules[0]
		if e.status == http.StatusOK {
			served.add(e.path, e.source, rule)
		}
		if !rule.ByPath() || trap.IsNoPage(e.status) {
			caught.add("all", e.source, rule)
			byTrap.add(rule.Trap.ID, e.source, rule)
			bySource.add(e.source, e.source, rule)
		}
	}
	for _, name := range logs {
		unread, err := readLog(name, take)
		if err != nil {
			return report, err
		}
		report.UnreadLines += unread
	}
	if report.Requests == 0 {
		return report, errors.New("the logs have no requests")
	}
	sources, requests := func(row Row) int { return row.Sources }, func(row Row) int { return row.Requests }
	report.Caught = append(caught.sorted(sources), Row{Name: "all"})[0]
	report.ByTrap, report.BySource, report.Served, report.Missed = byTrap.sorted(sources), bySource.sorted(requests), served.sorted(sources), missed.sorted(sources)
	report.Missed = report.Missed[:min(len(report.Missed), 50*maxShown)]
	return report, nil
}

// Print writes the start of each table for people.
func (r Report) Print(output io.Writer) {
	fmt.Fprintf(output, "Of %d requests, traps would have caught %d from %d sources, and a decoy would have answered %d.\n",
		r.Requests, r.Caught.Requests, r.Caught.Sources, r.Caught.Answered)
	if r.UnreadLines > 0 {
		fmt.Fprintf(output, "%d lines are not in the combined format, and are left out.\n", r.UnreadLines)
	}
	show := func(title, heads string, rows []Row, limit int, cells func(Row) string) {
		if len(rows) == 0 {
			return
		}
		fmt.Fprintf(output, "\n%s\n", title)
		table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, heads)
		for _, row := range rows[:min(len(rows), limit)] {
			fmt.Fprintf(table, "%s\t%d\t%s\n", row.Name, row.Requests, cells(row))
		}
		table.Flush()
		if len(rows) > limit {
			fmt.Fprintln(output, "and more, which --json has")
		}
	}
	traps := func(row Row) string { return strings.Join(row.Traps, " ") }
	show("By trap", "TRAP\tREQUESTS\tANSWERED\tSOURCES", r.ByTrap, len(r.ByTrap), func(row Row) string { return fmt.Sprintf("%d\t%d", row.Answered, row.Sources) })
	show("By source", "SOURCE\tREQUESTS\tANSWERED\tTRAPS", r.BySource, maxShown, func(row Row) string { return fmt.Sprintf("%d\t%s", row.Answered, traps(row)) })
	show("Matches that your server answered with 200. See that none is a real secret or flaw", "PATH\tREQUESTS\tTRAPS", r.Served, maxShown, traps)
	show("The commonest paths that your server refused, and no trap takes", "PATH\tREQUESTS\tSOURCES", r.Missed, maxShown,
		func(row Row) string { return fmt.Sprint(row.Sources) })
}
