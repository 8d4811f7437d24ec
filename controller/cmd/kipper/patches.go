package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"kipper/patches"
)

func patchesCommand() *cobra.Command {
	list := withJSON(&cobra.Command{
		Use: "list", Short: "List the honey-patches", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return report(command, patches.All(), func() {
				table := newTable()
				defer table.Flush()
				fmt.Fprintln(table, "ID\tSERVER\tAFFECTED\tFLAW")
				for _, patch := range patches.All() {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", patch.ID, patch.Server, patch.Affected, patch.Summary)
				}
			})
		},
	})
	return group("patches", "See the honey-patches", list)
}
