package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/recorder/store"
	"kipper/controller/tool/catalogue"
)

// withFilter gives a command the flags that fill in filter, all but its Newest.
func withFilter(command *cobra.Command, filter *store.Filter) *cobra.Command {
	var query store.Query
	flags := command.Flags()
	flags.StringVar(&query.Since, "since", "", "only those since `then`: an age such as 24h or 7d, or a date or time in UTC")
	flags.StringVar(&query.Until, "until", "", "only those before `then`")
	flags.StringVar(&query.Source, "source", "", "only those from this `address` or prefix")
	flags.StringVar(&query.Patch, "patch", "", "only those that began with the honey-patch or trap of this `id`")
	flags.StringVar(&query.Outcome, "outcome", "", "only those of this `outcome`: decoy, observed, refused or failed")
	flags.StringVar(&query.Severity, "severity", "", "only those of at least this `severity`: probe, interaction or safety")
	flags.StringVar(&query.Text, "text", "", "only those with these `words` in a request, a command, a path or a name")
	command.PreRunE = func(command *cobra.Command, arguments []string) error {
		typed, err := query.Filter(time.Now())
		if err != nil {
			return fmt.Errorf("--%w", err)
		}
		if filter.Newest < 0 {
			return fmt.Errorf("--last is %d; it must be 0 or more", filter.Newest)
		}
		typed.Newest = filter.Newest
		if *filter = typed; filter.Patch == "" {
			return nil
		}
		return configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			return checkPatch(settings, filter.Patch)
		})(command, arguments)
	}
	return command
}

// checkPatch also knows a trap that has been removed since its incidents.
func checkPatch(settings *config.Config, id string) error {
	all, _ := catalogue.Read(settings)
	_, unknown := all.Find(id)
	if unknown == nil {
		return nil
	}
	records, err := store.Read(settings.Database())
	if err != nil {
		return err
	}
	defer records.Close()
	stored, err := records.Patches()
	if err != nil || slices.ContainsFunc(stored, func(each string) bool { return strings.EqualFold(each, id) }) {
		return err
	}
	return fmt.Errorf("--patch: %w", unknown)
}
