package audit

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"kipper/controller/common/incident"
)

// What the report for people shows of each list.
const (
	maxCleanShown, maxLeaksShown = 16, 40
	maxValuesShown               = 40
	maxOfADirective              = 4
	maxValueBytes                = 60
)

// Report is the result for one server. It names each secret's place, and never its content.
type Report struct {
	Server string `json:"server"`
	// Requests counts the marked requests that were answered.
	Requests int `json:"requests"`
	Handoffs int `json:"handoffs"`
	// Files counts a decoy's files that were held against what a visitor gets.
	Files    int       `json:"files"`
	Findings []Finding `json:"findings"`
	// Disclosed is the configuration that a decoy's memory shows by design: the first 1,000 of
	// DisclosedTotal distinct values, the likeliest secrets first.
	Disclosed      []Disclosure `json:"disclosed"`
	DisclosedTotal int          `json:"disclosed_total"`
	// Uncovered modules keep connections from moving until accept_modules lists them.
	Uncovered []string `json:"uncovered_modules"`
	Accepted  []string `json:"accepted_modules"`
	Leak      bool     `json:"leak"`
}

// Finding is one thing that was searched for, or a file that a visitor does not get.
type Finding struct {
	// Kind is "marker", "key", "credential" or "file".
	Kind      string `json:"kind"`
	Place     string `json:"place"`
	InRawDump bool   `json:"in_raw_dump"`
	// Survived lists the image files and decoy's files that hold it.
	Survived []string `json:"survived"`
}

func (f Finding) leaks() bool { return len(f.Survived) > 0 }

// Disclosure is one value that a decoy holds, with the first statement that has it.
type Disclosure struct {
	Place     string `json:"place"`
	Directive string `json:"directive"`
	// Value is only its start and its length, unless the whole was asked for.
	Value string `json:"value"`
}

func shownAs(text string, whole bool) string {
	if !whole {
		text = fmt.Sprintf("%s... (%d bytes)", text[:min(4, len(text)/4)], len(text))
	}
	return incident.Printable([]byte(text))
}

// Print writes the report for people.
func (r Report) Print(output io.Writer) {
	fmt.Fprintf(output, "%s: %d marked requests, %d hand-offs, %d files held against what a visitor gets\n\n",
		r.Server, r.Requests, r.Handoffs, r.Files)
	r.printFindings(output)
	r.printDisclosed(output)
	if len(r.Accepted) > 0 {
		fmt.Fprintf(output, "\nAccepted modules that Kipper's tests do not cover: %s\n", strings.Join(r.Accepted, ", "))
	}
	if len(r.Uncovered) > 0 {
		fmt.Fprintf(output, "\nModules that Kipper's tests do not cover: %s\n"+
			"No connection moves until accept_modules in [[server]] lists them.\n", strings.Join(r.Uncovered, ", "))
	}
	if slices.ContainsFunc(r.Findings, func(each Finding) bool { return each.Kind == "file" }) {
		fmt.Fprintln(output, "\nIf the site has changed since its snapshot, run `kipper decoy build` and audit again. `exclude` keeps a file out.")
	}
	if !r.Leak {
		fmt.Fprintln(output, "\nNo leak was found.")
	}
}

func (r Report) printFindings(output io.Writer) {
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tPLACE\tIN THE RAW DUMP\tIN THE DECOY")
	clean, leaks := 0, 0
	for _, finding := range r.Findings {
		raw, decoy := "no", "no"
		if finding.InRawDump {
			raw = "yes"
		}
		if finding.leaks() {
			leaks, decoy = leaks+1, "LEAK: "+strings.Join(finding.Survived, ", ")
		} else {
			clean++
		}
		if (finding.leaks() && leaks <= maxLeaksShown) || (!finding.leaks() && clean <= maxCleanShown) {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", finding.Kind, finding.Place, raw, decoy)
		}
	}
	table.Flush()
	if clean > maxCleanShown || leaks > maxLeaksShown {
		fmt.Fprintf(output, "In all, %d are not in the decoy and %d are; --json has each.\n", clean, leaks)
	}
}

func (r Report) printDisclosed(output io.Writer) {
	fmt.Fprintf(output, "\nDisclosed by design: %d values of your configuration, the likeliest secrets first.\n", r.DisclosedTotal)
	table := tabwriter.NewWriter(output, 0, 0, 2, ' ', 0)
	shown, ofDirective := 0, map[string]int{}
	for _, each := range r.Disclosed {
		ofDirective[each.Directive]++
		if shown < maxValuesShown && ofDirective[each.Directive] <= maxOfADirective {
			shown++
			fmt.Fprintf(table, "  %s\t%s\t%s\n", incident.Shorten(each.Value, maxValueBytes), each.Directive, each.Place)
		}
	}
	table.Flush()
	if shown < r.DisclosedTotal {
		fmt.Fprintf(output, "  and %d more; --json has up to 1,000\n", r.DisclosedTotal-shown)
	}
	fmt.Fprintln(output, "--show-values prints them whole. List any that is a secret in secrets.values.")
}
