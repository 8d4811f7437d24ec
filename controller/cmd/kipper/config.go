package main

import (
	"fmt"
	"os"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"kipper/controller/common/config"
)

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use: "check", Short: "Check the configuration file", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			warnOfPatches(settings.PatchWarnings()...)
			fmt.Println("the configuration is valid")
			return nil
		}),
	}
	show := &cobra.Command{
		Use: "show", Short: "Print the settings in effect, defaults included", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			settings.HideSecrets()
			return toml.NewEncoder(os.Stdout).Encode(settings)
		}),
	}
	return group("config", "Check and show the configuration", check, show)
}
