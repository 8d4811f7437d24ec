package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/trap"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

func configCommand() *cobra.Command {
	check := &cobra.Command{
		Use: "check", Short: "Check the configuration file", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			if err := checkTraps(settings); err != nil {
				return err
			}
			warnOfPatches(production.PatchWarnings(settings)...)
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

func checkTraps(settings *config.Config) error {
	_, problems := trap.Compile(settings, honey.Seed{})
	return errors.Join(problems...)
}
