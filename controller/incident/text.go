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
	for _, contact := range incident.Contacts {
		row(contact.Kind, fmt.Sprintf("%s %.200s", contact.Destination, contact.Sent))
	}
	row("end", incident.End)
}

// Table writes one line for each incident.
func Table(output io.Writer, incidents []Incident) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "ID\tSERVER\tPATCH\tSOURCE\tOUTCOME\tREASON")
	for _, i := range incidents {
		reason, _, _ := strings.Cut(i.Reason, "\n")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", i.ID, i.Server, i.Patch, i.SourceIP, i.Outcome, reason)
	}
}
