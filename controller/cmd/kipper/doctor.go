package main

import (
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/tool/doctor"
)

func doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use: "doctor", Short: "Prove a hand-off on this host, or name the cure for what is missing", Args: cobra.NoArgs,
		Long: "Prove a hand-off on this host, show the running controller's problems, and say for each site\nwhether an attack would reach a decoy. Each fault comes with its cure.",
		RunE: func(command *cobra.Command, _ []string) error {
			return doctor.Examine(command.Context(), os.Stdout, configPath(command))
		},
	}
}
