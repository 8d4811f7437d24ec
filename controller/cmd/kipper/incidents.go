package main

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"kipper/controller/config"
	"kipper/controller/incident"
)

func analystCommands() []*cobra.Command { return []*cobra.Command{incidentsCommand()} }

func incidentsCommand() *cobra.Command {
	show := withJSON(&cobra.Command{
		Use: "show ID", Short: "Show one incident", Args: cobra.ExactArgs(1),
		RunE: configured(func(command *cobra.Command, settings *config.Config, arguments []string) error {
			found, err := incident.List(settings.Database(), incident.Filter{ID: arguments[0]})
			if err != nil {
				return err
			}
			if len(found) != 1 {
				return fmt.Errorf("there is no incident %q", arguments[0])
			}
			return report(command, found[0], func() { incident.Describe(os.Stdout, found[0]) })
		}),
	})
	return group("incidents", "Read the record of attempts", listIncidentsCommand(), show)
}

func listIncidentsCommand() *cobra.Command {
	var filter incident.Filter
	var since time.Duration
	command := withJSON(&cobra.Command{
		Use: "list", Short: "List incidents, oldest first", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			outcomes := []incident.Outcome{"", incident.Decoy, incident.Observed, incident.Refused, incident.Failed}
			if !slices.Contains(outcomes, filter.Outcome) {
				return fmt.Errorf("--outcome is %q; it must be one of %v", filter.Outcome, outcomes[1:])
			}
			if filter.SourceIP != "" {
				source, err := netip.ParseAddr(filter.SourceIP)
				if err != nil {
					return fmt.Errorf("--source: %q is not an IP address", filter.SourceIP)
				}
				filter.SourceIP = source.Unmap().String()
			}
			if since > 0 {
				filter.Since = time.Now().Add(-since)
			}
			found, err := incident.List(settings.Database(), filter)
			if err != nil {
				return err
			}
			return report(command, found, func() { incident.Table(os.Stdout, found) })
		}),
	})
	flags := command.Flags()
	flags.DurationVar(&since, "since", 0, "only those of the last `duration`, such as 24h")
	flags.StringVar(&filter.SourceIP, "source", "", "only those from this `address`")
	flags.StringVar(&filter.Patch, "patch", "", "only those on this `patch`")
	flags.StringVar((*string)(&filter.Outcome), "outcome", "", "only decoy, observed, refused or failed")
	flags.IntVar(&filter.Newest, "last", 0, "only the newest `count`")
	return command
}
