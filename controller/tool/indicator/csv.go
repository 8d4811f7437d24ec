package indicator

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"time"
)

// A spreadsheet may split a line at commas or at semicolons, and takes a cell that starts like this for a formula.
var formulaStart = regexp.MustCompile(`(^|[,;])([\s\\"]*[=+\-@])`)

// asText puts an apostrophe wherever a formula could start.
func asText(cell string) string { return formulaStart.ReplaceAllString(cell, "$1'$2") }

// WriteCSV writes a heading, and one row for each.
func WriteCSV(output io.Writer, indicators []*Indicator) error {
	rows := [][]string{{"type", "value", "role", "first_seen", "last_seen", "incidents", "last_incident", "context"}}
	for _, i := range indicators {
		rows = append(rows, []string{
			i.Type, asText(i.Value), i.Role, i.First.UTC().Format(time.RFC3339), i.Last.UTC().Format(time.RFC3339),
			strconv.Itoa(i.Incidents), i.LastIncident, asText(i.Context),
		})
	}
	return csv.NewWriter(output).WriteAll(rows)
}
