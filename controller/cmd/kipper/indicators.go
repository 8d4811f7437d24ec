package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/recorder/store"
	"kipper/controller/tool/indicator"
)

func indicatorsCommand() *cobra.Command {
	var filter store.Filter
	var format string
	var allSources bool
	export := withFilter(&cobra.Command{
		Use: "export", Short: "Print the addresses, URLs, domains and file hashes of incidents", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, arguments []string) error {
			endOnSignals()
			if format = strings.ToLower(format); format != "csv" && format != "stix" {
				return fmt.Errorf("--format is %q; it must be csv or stix", format)
			}
			return withStore(func(_ *cobra.Command, records *store.Store, _ []string) error {
				found, doubtful, err := indicator.Gather(records, filter, allSources)
				if err != nil {
					return err
				}
				if doubtful > 0 {
					warn(fmt.Sprintf("sources that may be a proxy or a misled browser are left out: %d; --all-sources lists them too", doubtful))
				}
				if format == "stix" {
					return indicator.WriteSTIX(os.Stdout, settings.NodeName(), found)
				}
				return indicator.WriteCSV(os.Stdout, found)
			})(command, arguments)
		}),
	}, &filter)
	export.Flags().StringVar(&format, "format", "csv", "`csv`, or stix for a bundle of STIX 2.1")
	export.Flags().BoolVar(&allSources, "all-sources", false, "also list the sources that are not safe to block")
	export.Flags().IntVar(&filter.Newest, "last", 0, "only the newest `count` of incidents")
	return group("indicators", "Share what attackers have shown", export)
}
