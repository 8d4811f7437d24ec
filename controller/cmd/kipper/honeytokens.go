package main

import (
	"encoding/csv"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/tool/honeytoken"
)

func honeytokensCommand() *cobra.Command {
	export := withJSON(&cobra.Command{
		Use: "export", Short: "Print the false credentials as a watch-list, in CSV", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			tokens, err := honeytoken.List(settings)
			if err != nil {
				return err
			}
			return report(command, tokens, func() {
				rows := [][]string{{"value", "server", "place", "incidents", "read_in", "held_in"}}
				for _, token := range tokens {
					rows = append(rows, []string{
						token.Value, token.Server, token.Place, strings.Join(token.Incidents, " "), strconv.Itoa(token.ReadIn), strconv.Itoa(token.HeldIn),
					})
				}
				_ = csv.NewWriter(os.Stdout).WriteAll(rows)
			})
		}),
	})
	return group("honeytokens", "See the false credentials that decoys hold", export)
}
