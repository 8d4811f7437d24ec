package incident

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	// ClockFormat is how a timeline shows its times.
	ClockFormat  = "15:04:05.000"
	maxTableNote = 72
)

// Grade is the severity, with the marks that qualify it.
func (i Incident) Grade() string {
	grade := i.Severity.String()
	if i.Test {
		grade += ",test"
	}
	if i.Held {
		grade += ",held"
	}
	return grade
}

// Describe writes one incident for people.
func Describe(output io.Writer, incident Incident) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(table, "   %s\t%s\n", name, value)
		}
	}
	row("incident", incident.ID)
	row("time", incident.Time.Format(time.RFC3339))
	row("severity", incident.Grade())
	row("flaw", incident.Patch+" in "+incident.Server)
	row("source", net.JoinHostPort(incident.SourceIP, strconv.Itoa(int(incident.SourcePort))))
	row("claimed", incident.ClaimedIP)
	row("site", incident.Site)
	row("request", incident.Request)
	row("outcome", string(incident.Outcome))
	row("reason", incident.Reason)
	row("decoy", incident.Decoy)
	var stages []string
	for _, stage := range incident.Stages {
		stages = append(stages, fmt.Sprintf("%s %.1f", stage.Name, stage.MS))
	}
	row("stages, ms", strings.Join(stages, ", "))
	row("end", incident.End)
	if incident.LostEvents > 0 || incident.LostBytes > 0 {
		row("LOST", fmt.Sprintf("%d events, and %d bytes of evidence", incident.LostEvents, incident.LostBytes))
	}
	for _, missing := range incident.Missing {
		row("MISSING", missing)
	}
}

// Line is the event in one line for people, without its time and kind.
func (e Event) Line() string {
	switch {
	case e.Kind == KindExec:
		return fmt.Sprintf("%s  (pid %d, from %s %d)", e.Text, e.Process.PID, e.Process.ParentName, e.Process.ParentPID)
	case e.Kind == KindSent:
		return e.Destination + "  " + e.Text
	case e.Kind == KindWrite && e.File.SHA256 != "":
		return fmt.Sprintf("%s  (%d bytes, SHA-256 %s)", e.Text, e.File.Size, e.File.SHA256)
	case e.Kind == KindWrite && e.File.Type == "file":
		return fmt.Sprintf("%s  (%d bytes, not read)", e.Text, e.File.Size)
	case e.Kind == KindWrite:
		return fmt.Sprintf("%s  (%s)", e.Text, strings.TrimSpace(e.File.Type+" "+e.File.Target))
	case e.Process != nil && e.Process.Executable != "":
		return fmt.Sprintf("%s  (by %s)", e.Text, e.Process.Executable)
	}
	return e.Text
}

// Timeline writes one line for each event.
func Timeline(output io.Writer, events ...Event) {
	for _, event := range events {
		fmt.Fprintf(output, "   %s  %-8s  %s\n", event.Time.UTC().Format(ClockFormat), event.Kind, event.Line())
	}
}

// Table writes one line for each incident.
func Table(output io.Writer, incidents []Incident) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "ID\tSERVER\tPATCH\tSOURCE\tOUTCOME\tSEVERITY\tREASON OR COMMANDS")
	for _, i := range incidents {
		note := i.Reason + Shorten(strings.Join(i.Commands, "; "), maxTableNote)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", i.ID, i.Server, i.Patch, i.SourceIP, i.Outcome, i.Grade(), note)
	}
}
