// Package display writes incidents and their timelines for people.
package display

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
)

const (
	clockFormat  = "15:04:05.000"
	maxTableNote = 72
)

// Describe writes one incident for people.
func Describe(output io.Writer, record evidence.Incident) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	row := func(name, value string) {
		if value != "" {
			fmt.Fprintf(table, "   %s\t%s\n", name, value)
		}
	}
	row("incident", record.ID)
	row("time", record.Time.Format(time.RFC3339))
	row("severity", record.Grade())
	row("flaw", record.Patch+" in "+record.Server)
	row("source", net.JoinHostPort(record.SourceIP, strconv.Itoa(int(record.SourcePort))))
	if record.ClaimedIP != record.SourceIP {
		row("claimed", record.ClaimedIP)
	}
	row("proxy", record.ProxyIP)
	if record.Blockable {
		row("blockable", "yes")
	}
	row("site", record.Site)
	row("request", record.Request)
	row("outcome", string(record.Outcome))
	row("reason", record.Reason)
	row("decoy", record.Decoy)
	row("method", record.Method)
	var stages []string
	for _, stage := range record.Stages {
		stages = append(stages, fmt.Sprintf("%s %.1f", stage.Name, stage.MS))
	}
	row("stages, ms", strings.Join(stages, ", "))
	if record.MoreAttempts > 0 {
		row("also", fmt.Sprintf("%d more trapped requests, which got the site's own answers", record.MoreAttempts))
	}
	row("end", record.End)
	if record.LostEvents > 0 || record.LostBytes > 0 {
		row("LOST", fmt.Sprintf("%d events, and %d bytes of evidence", record.LostEvents, record.LostBytes))
	}
	for _, missing := range record.Missing {
		row("MISSING", missing)
	}
}

// line is the event in one line for people, without its time and kind.
func line(e evidence.Event) string {
	switch {
	case e.Kind == evidence.KindExec:
		return fmt.Sprintf("%s  (pid %d, from %s %d)", e.Text, e.Process.PID, e.Process.ParentName, e.Process.ParentPID)
	case e.Kind == evidence.KindSent:
		return e.Destination + "  " + e.Text
	case e.Kind == evidence.KindWrite && e.File.SHA256 != "":
		return fmt.Sprintf("%s  (%d bytes, SHA-256 %s)", e.Text, e.File.Size, e.File.SHA256)
	case e.Kind == evidence.KindWrite && e.File.Type == "file":
		return fmt.Sprintf("%s  (%d bytes, not read)", e.Text, e.File.Size)
	case e.Kind == evidence.KindWrite:
		return fmt.Sprintf("%s  (%s)", e.Text, strings.TrimSpace(e.File.Type+" "+e.File.Target))
	case e.Process != nil && e.Process.Executable != "":
		return fmt.Sprintf("%s  (by %s)", e.Text, e.Process.Executable)
	}
	return e.Text
}

// Timeline writes one line for each event, but none for a routine read. It returns how many of those there were.
func Timeline(output io.Writer, events ...evidence.Event) (routine int) {
	for _, event := range events {
		if event.Routine {
			routine++
		} else {
			fmt.Fprintf(output, "   %s  %-8s  %s\n", event.Time.UTC().Format(clockFormat), event.Kind, line(event))
		}
	}
	return routine
}

// Tell writes an incident and its timeline.
func Tell(output io.Writer, story store.Story) {
	Describe(output, story.Incident)
	fmt.Fprintln(output)
	if routine := Timeline(output, story.Events...); routine > 0 {
		fmt.Fprintf(output, "\n   Left out: %d routine reads, by programs that looked up a user or a host. The JSON has them.\n", routine)
	}
}

// Table writes one line for each incident.
func Table(output io.Writer, incidents []evidence.Incident) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "ID\tSERVER\tPATCH\tSOURCE\tOUTCOME\tSEVERITY\tREASON OR COMMANDS")
	for _, i := range incidents {
		note := i.Reason + incident.Shorten(strings.Join(i.Commands, "; "), maxTableNote)
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\n", i.ID, i.Server, i.Patch, i.SourceIP, i.Outcome, i.Grade(), note)
	}
}
