package main

import (
	"errors"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/tool/audit"
)

func auditCommand() *cobra.Command {
	var only string
	var options audit.Options
	command := withJSON(&cobra.Command{
		Use: "audit", Short: "Search what a decoy would receive, on a scratch copy of your own server", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			slog.SetLogLoggerLevel(slog.LevelWarn)
			var reports []audit.Report
			servers, err := serversNamed(settings, only)
			if err != nil {
				return err
			}
			for _, server := range servers {
				result, err := audit.Run(command.Context(), settings, server, options)
				if err != nil {
					return err
				}
				reports = append(reports, result)
			}
			err = report(command, reports, func() {
				for _, result := range reports {
					result.Print(os.Stdout)
				}
			})
			if slices.ContainsFunc(reports, func(result audit.Report) bool { return result.Leak }) {
				return errors.New("a secret, or a file that a visitor does not get, would reach a decoy\n" +
					"hint: keep mode = \"observe\" until the audit is clean")
			}
			return err
		}),
	})
	command.Flags().StringVar(&only, "server", "", "audit only the server of this `name`")
	command.Flags().BoolVar(&options.ShowValues, "show-values", false, "print the disclosed values whole")
	return command
}
