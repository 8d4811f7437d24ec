package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/patches"
)

func patchesCommand() *cobra.Command {
	return group("patches", "See, test and make honey-patches",
		listPatchesCommand(), showPatchCommand(), testPatchesCommand(), newPatchCommand())
}

// listedPatch is a manifest and, for a server that the configuration has, whether it is on.
type listedPatch struct {
	patches.Patch
	State  string `json:"state,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func listed(settings *config.Config, patch patches.Patch) listedPatch {
	if _, configured := settings.Server(patch.Server); !configured {
		return listedPatch{Patch: patch}
	}
	if reason := settings.WhyDisabled(patch); reason != "" {
		return listedPatch{patch, "disabled", reason}
	}
	return listedPatch{patch, "enabled", ""}
}

// settingsIfAny lets anyone read the catalogue, on a host without a configuration too.
func settingsIfAny(command *cobra.Command) (*config.Config, error) {
	flag := command.Flag("config")
	settings, err := config.Load(flag.Value.String())
	if !flag.Changed && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
		return &config.Config{}, nil
	}
	return settings, err
}

func warnOfPatches(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "kipper: warning:", warning)
	}
}

func findPatch(id string) (patches.Patch, error) {
	patch, known := patches.Find(strings.ToUpper(id))
	if !known {
		return patch, fmt.Errorf("there is no honey-patch %q\nhint: `kipper patches list` names them", id)
	}
	return patch, nil
}

func listPatchesCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "list", Short: "List the honey-patches", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			settings, err := settingsIfAny(command)
			if err != nil {
				return err
			}
			defer warnOfPatches(settings.PatchWarnings()...)
			var all []listedPatch
			for _, patch := range patches.All() {
				all = append(all, listed(settings, patch))
			}
			return report(command, all, func() {
				table := newTable()
				defer table.Flush()
				fmt.Fprintln(table, "ID\tSERVER\tSTATE\tAFFECTED\tFLAW")
				for _, patch := range all {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", patch.ID, patch.Server, cmp.Or(patch.State, "-"), patch.Affected, patch.title())
				}
			})
		},
	})
}

func (p listedPatch) title() string {
	if p.Emulated {
		return p.Summary + " (emulated)"
	}
	return p.Summary
}

func showPatchCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "show ID", Short: "Show a honey-patch's trigger, needs, probes and look-alikes", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			settings, loadErr := settingsIfAny(command)
			found, err := findPatch(arguments[0])
			if err := errors.Join(loadErr, err); err != nil {
				return err
			}
			patch := listed(settings, found)
			return report(command, patch, patch.describe)
		},
	})
}

func (p listedPatch) describe() {
	fmt.Printf("%s: %s\n\n", p.ID, p.title())
	table := newTable()
	for _, row := range [][2]string{
		{"Server", p.Server}, {"Affected", p.Affected.String()}, {"State", strings.TrimSuffix(p.State+": "+p.Reason, ": ")},
		{"Needs", p.Needs}, {"Trigger", p.Trigger}, {"Honey data", p.Honey},
	} {
		if row[1] != "" {
			fmt.Fprintf(table, "%s\t%s\n", row[0], row[1])
		}
	}
	table.Flush()
	for i, probe := range slices.Concat(p.Probes, p.LookAlikes) {
		if i < len(p.Probes) {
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
