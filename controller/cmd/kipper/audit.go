package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"kipper/controller/audit"
	"kipper/controller/config"
)

func auditCommand() *cobra.Command {
	var only string
	command := withJSON(&cobra.Command{
		Use: "audit", Short: "Search what a decoy would receive, on a scratch copy of your own server", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			slog.SetLogLoggerLevel(slog.LevelWarn)
			var reports []audit.Report
			for _, server := range settings.Servers {
				if only != "" && only != server.Name {
					continue
				}
				result, err := audit.Run(command.Context(), settings, server)
				if err != nil {
					return err
				}
				reports = append(reports, result)
			}
			if len(reports) == 0 {
				return fmt.Errorf("no [[server]] has the name %q", only)
			}
			err := report(command, reports, func() {
				for _, result := range reports {
					result.Print(os.Stdout)
				}
			})
			if slices.ContainsFunc(reports, func(result audit.Report) bool { return result.Leak }) {
				return errors.New("a secret would reach a decoy\nhint: keep mode = \"observe\" until the audit is clean")
			}
			return err
		}),
	})
	command.Flags().StringVar(&only, "server", "", "audit only the server of this `name`")
	return command
}
