package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/status"
	"kipper/controller/recorder/console"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/sites"
)

func controller(settings *config.Config) adminclient.Client {
	return adminclient.Client(settings.AdminSocket())
}

func newTable() *tabwriter.Writer { return tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0) }

func statusCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "status", Short: "Say for each site whether an attack would reach a decoy, and show pools and counts", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			state, verdicts, err := sites.Ask(settings)
			if err != nil {
				return err
			}
			return report(command, struct {
				status.Status
				Sites []sites.Verdict `json:"sites"`
			}{state, verdicts}, func() { printStatus(state, verdicts) })
		}),
	})
}

func printStatus(status status.Status, verdicts []sites.Verdict) {
	table := newTable()
	defer table.Flush()
	fmt.Fprintf(table, "node\t%s\nmode\t%s\n", status.Node, status.Mode)
	for _, group := range sites.Grouped(verdicts) {
		if group.Reaches {
			fmt.Fprintf(table, "site\t%s\n  reaches a decoy\t%s\n", group.Subject(), group.Why)
		} else {
			fmt.Fprintf(table, "site\t%s\n  NO DECOY\t%s\n  cure\t%s\n", group.Subject(), group.Why, group.Cure)
		}
	}
	// Only those of a honey-patched server are prepared, and only for decoys.
	if status.Workers > 0 {
		fmt.Fprintf(table, "workers\t%d\n", status.Workers)
	}
	if status.Disarmed != "" {
		fmt.Fprintf(table, "DISARMED\t%s\n", status.Disarmed)
	}
	for _, each := range status.Problems {
		label := "PROBLEM"
		if each.Warning {
			label = "warning"
		}
		fmt.Fprintf(table, "%s\t%s: %s\n  cure\t%s\n", label, each.Subject, each.Cause, each.Cure)
	}
	for _, alert := range status.Alerts {
		fmt.Fprintf(table, "ALERT\t%s %s\n", alert.Time.Format(time.RFC3339), alert.Text)
	}
	for _, pool := range status.Pools {
		cause, _, _ := strings.Cut(pool.Error, "\n")
		fmt.Fprintf(table, "%s decoys\t%d warm, %d in use\t%s\n", pool.Server, pool.Warm, pool.InUse, cause)
		taken := "none; run `kipper decoy build`"
		if !pool.Snapshot.IsZero() {
			taken = "taken " + pool.Snapshot.Format(time.RFC3339)
		}
		fmt.Fprintf(table, "%s snapshot\t%s\n", pool.Server, taken)
	}
	for _, count := range status.Counts {
		fmt.Fprintf(table, "%s\t%d\t%s\n", count.Outcome, count.Count, count.Reason)
	}
	if status.LostIncidents > 0 {
		fmt.Fprintf(table, "NOT RECORDED\t%d\n", status.LostIncidents)
	}
	line := func(name string, parts ...string) {
		if parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" }); len(parts) > 0 {
			fmt.Fprintf(table, "%s\t%s\n", name, strings.Join(parts, "; "))
		}
	}
	store := status.Store
	line("store", fmt.Sprintf("%d incidents in %.1f MiB, %d deleted, %d events lost",
		store.Incidents, float64(store.Bytes)/(1<<20), store.Deleted, store.LostEvents), store.Error)
	for _, missing := range status.Missing {
		line("MISSING", missing)
	}
	for _, output := range status.Outputs {
		line("output", fmt.Sprintf("%s: %d sent, %d behind", output.Name, output.Sent, output.Behind), output.Error)
		if output.Rejected > 0 {
			line("REJECTED", fmt.Sprintf("%s: %d events do not fit its index's mapping; the log says why", output.Name, output.Rejected))
		}
	}
	line("console", status.Console.URL, status.Console.Error)
	line("metrics", status.Metrics.URL, status.Metrics.Error)
}

func consoleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "console", Short: "Print the link that opens the console, with its token", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			status, err := controller(settings).Status()
			if err != nil {
				return err
			}
			if status.Console.URL == "" {
				return errors.New("the console is not running: " + cmp.Or(status.Console.Error, "console.listen is empty"))
			}
			token, err := console.Token(settings.StateDir)
			if err == nil {
				fmt.Println(status.Console.URL + "#token=" + url.QueryEscape(token))
			}
			return err
		}),
	}
}

func rearmCommand() *cobra.Command {
	return &cobra.Command{
		Use: "rearm", Short: "Let hand-offs go on after the verifier or repeated failures have stopped them", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			return controller(settings).Rearm()
		}),
	}
}

func decoysCommand() *cobra.Command {
	list := withJSON(&cobra.Command{
		Use: "list", Short: "List the decoys that are in use", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			status, err := controller(settings).Status()
			if err != nil {
				return err
			}
			return report(command, status.Decoys, func() {
				table := newTable()
				defer table.Flush()
				fmt.Fprintln(table, "DECOY\tPID\tAGE\tSOURCE\tPATCH\tINCIDENT")
				for _, d := range status.Decoys {
					fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\t%s\n", d.Decoy, d.PID, time.Since(d.Time).Round(time.Second), d.SourceIP, d.Patch, d.ID)
				}
			})
		}),
	})
	kill := &cobra.Command{
		Use: "kill DECOY|INCIDENT", Short: "End a decoy and close its connection", Args: cobra.ExactArgs(1),
		RunE: configured(func(_ *cobra.Command, settings *config.Config, arguments []string) error {
			return controller(settings).Kill(arguments[0])
		}),
	}
	return group("decoys", "See and end decoys", list, kill)
}
