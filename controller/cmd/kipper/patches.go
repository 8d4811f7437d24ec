package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/trap"
	"kipper/controller/tool/catalogue"
	"kipper/patches"
)

func patchesCommand() *cobra.Command {
	return group("patches", "See, test and make honey-patches",
		listPatchesCommand(), showPatchCommand(), testPatchesCommand(), coverageCommand(), newPatchCommand())
}

// settingsIfAny lets anyone read the catalogue, on a host without a configuration too.
func settingsIfAny(command *cobra.Command) (*config.Config, error) {
	flag := command.Flag("config")
	settings, err := config.Load(flag.Value.String())
	if !flag.Changed && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return new(config.Default()), nil
	}
	return settings, err
}

func listPatchesCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "list", Short: "List the honey-patches and traps", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := settingsIfAny(command)
			if err != nil {
				return err
			}
			all, err := catalogue.Read(settings)
			return errors.Join(err, report(command, all.Entries, func() {
				table := newTable()
				defer table.Flush()
				fmt.Fprintln(table, "ID\tSERVER\tSTATE\tAFFECTED\tFLAW")
				for _, entry := range all.Entries {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", entry.ID, entry.Server, stateOf(entry), entry.Affected, titleOf(entry))
				}
			}))
		},
	})
}

func stateOf(entry catalogue.Entry) string {
	if len(entry.Off) > 0 {
		return "off for some sites"
	}
	return cmp.Or(entry.State, "-")
}

func titleOf(entry catalogue.Entry) string {
	if entry.Emulated {
		return entry.Summary + " (emulated)"
	}
	return entry.Summary
}

func showPatchCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "show ID", Short: "Show a honey-patch's trigger, needs, probes and look-alikes", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			settings, err := settingsIfAny(command)
			if err != nil {
				return err
			}
			all, unread := catalogue.Read(settings)
			entry, err := all.Find(arguments[0])
			if err != nil {
				return errors.Join(unread, err)
			}
			return report(command, entry, func() { describePatch(entry) })
		},
	})
}

func describePatch(p catalogue.Entry) {
	fmt.Printf("%s: %s\n\n", p.ID, titleOf(p))
	table := newTable()
	for _, row := range [][2]string{
		{"Server", p.Server}, {"Affected", p.Affected.String()}, {"State", strings.TrimSuffix(p.State+": "+p.Reason, ": ")},
		{"Needs", p.Needs}, {"Trigger", p.Trigger}, {"Honey data", p.Honey},
	} {
		if row[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", row[0], row[1])
		}
	}
	for _, off := range p.Off {
		fmt.Fprintf(table, "Off\tfor %s on %s: %s\n", cmp.Or(off.Site, "other names"), off.Server, off.Reason)
	}
	table.Flush()
	for _, match := range p.Matches {
		describeMatch(match, p.Applications)
	}
	for i, probe := range slices.Concat(p.Probes, p.LookAlikes) {
		if p.IsTrap() && i >= len(p.Probes) {
			fmt.Println("\nLook-alike: no incident")
		} else if p.IsTrap() && probe.Unfixed.Status == 0 {
			fmt.Println("\nProbe: only recorded")
		} else if p.IsTrap() {
			fmt.Printf("\nProbe: a decoy answers %s\n", describeAnswer(probe.Unfixed))
		} else if i < len(p.Probes) {
			fmt.Printf("\nProbe: fixed %s; unfixed %s\n", describeAnswer(probe.Fixed), describeAnswer(probe.Unfixed))
		} else {
			fmt.Printf("\nLook-alike: %s, and no incident\n", describeAnswer(probe.Fixed))
		}
		lines := strings.Split(probe.Request, "\n")
		if probe.Body != "" {
			lines = append(lines, fmt.Sprintf("(body) %q", probe.Body))
		}
		for _, line := range lines {
			// Padding runs to kilobytes; --json has all of it.
			if len(line) > 120 {
				line = fmt.Sprintf("%s[%d more bytes]%s", line[:50], len(line)-90, line[len(line)-40:])
			}
			fmt.Println("   ", line)
		}
	}
}

func describeMatch(match trap.Match, applications []string) {
	switch {
	case match.Kinds() == 0:
		fmt.Println("\nMatch: only recorded")
	case match.Application != "" && !slices.Contains(applications, match.Application):
		fmt.Printf("\nMatch: answered on a host that has the application %q, and else recorded\n", match.Application)
	default:
		fmt.Println("\nMatch: answered")
	}
	parts := map[string]any{"method": match.Method, "path": match.Path, "raw_path": match.RawPath, "query": match.Query}
	for name, pattern := range match.Headers {
		parts["header "+name] = pattern
	}
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		if parts[name] != nil {
			fmt.Printf("    %s %v\n", name, parts[name])
		}
	}
}

func describeAnswer(answer patches.Answer) string {
	switch {
	case answer.Status == 0:
		return "closes without an answer"
	case answer.Holds != "":
		return fmt.Sprintf("%d with %q", answer.Status, answer.Holds)
	case answer.Lacks != "":
		return fmt.Sprintf("%d without %q", answer.Status, answer.Lacks)
	}
	return fmt.Sprint(answer.Status)
}
