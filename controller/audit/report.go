package audit

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Report is the result for one server. It names each secret's place, and never its content.
type Report struct {
	Server string `json:"server"`
	// Requests counts the marked requests that were answered.
	Requests int       `json:"requests"`
	Handoffs int       `json:"handoffs"`
	Findings []Finding `json:"findings"`
	// Disclosed is the configuration that a decoy's memory shows by design.
	Disclosed []Disclosure `json:"disclosed"`
	// Uncovered modules stop hand-offs until accept_modules lists them.
	Uncovered []string `json:"uncovered_modules"`
	Accepted  []string `json:"accepted_modules"`
	Leak      bool     `json:"leak"`
}

// Finding is one thing that was searched for.
type Finding struct {
	// Kind is "marker", "key" or "credential".
	Kind      string `json:"kind"`
	Place     string `json:"place"`
	InRawDump bool   `json:"in_raw_dump"`
	// Survived lists the image files and decoy's files that hold it.
	Survived []string `json:"survived"`
}

// Disclosure is one directive whose values a decoy holds.
type Disclosure struct {
	Place     string `json:"place"`
	Directive string `json:"directive"`
}

// Print writes the report for people.
func (r Report) Print(output io.Writer) {
	fmt.Fprintf(output, "%s: %d marked requests, %d hand-offs\n\n", r.Server, r.Requests, r.Handoffs)
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tPLACE\tIN THE RAW DUMP\tIN THE DECOY")
	for _, finding := range r.Findings {
		raw, decoy := "no", "no"
		if finding.InRawDump {
			raw = "yes"
		}
		if len(finding.Survived) > 0 {
			decoy = "LEAK: " + strings.Join(finding.Survived, ", ")
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", finding.Kind, finding.Place, raw, decoy)
	}
	table.Flush()

	var directives []string
	for _, disclosure := range r.Disclosed {
		directives = append(directives, disclosure.Directive)
	}
	slices.Sort(directives)
	fmt.Fprintf(output, "\nDisclosed by design: the values of %d statements (--json has each place).\n  %s\n",
		len(r.Disclosed), strings.Join(slices.Compact(directives), ", "))
	if len(r.Accepted) > 0 {
		fmt.Fprintf(output, "\nAccepted modules that Kipper's tests do not cover: %s\n", strings.Join(r.Accepted, ", "))
	}
	if len(r.Uncovered) > 0 {
		fmt.Fprintf(output, "\nModules that Kipper's tests do not cover: %s\n"+
			"Hand-offs are refused until accept_modules in [[server]] lists them.\n", strings.Join(r.Uncovered, ", "))
	}
	if !r.Leak {
		fmt.Fprintln(output, "\nNo leak was found.")
	}
}
