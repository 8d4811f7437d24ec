package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/trap"
	"kipper/controller/task/production"
	"kipper/decoy-images/honey"
)

const unappliedEdit = "the file has changed since the controller read it; `systemctl reload kipper` applies it"

func configCommand() *cobra.Command {
	var isQuiet, ofFile bool
	check := &cobra.Command{
		Use: "check", Short: "Check the configuration file", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			if err := checkTraps(settings); err != nil || isQuiet {
				return err
			}
			fmt.Println("the configuration is valid")
			for _, advice := range production.PatchWarnings(settings) {
				fmt.Println("optional:", advice)
			}
			return nil
		}),
	}
	check.Flags().BoolVar(&isQuiet, "quiet", false, "say nothing of a valid file")
	show := &cobra.Command{
		Use: "show", Short: "Print the running controller's settings, or else the file's, defaults included", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			return showSettings(settings, ofFile)
		}),
	}
	show.Flags().BoolVar(&ofFile, "file", false, "print the file's settings, as a reload would apply them")
	return group("config", "Check and show the configuration", check, show)
}

func showSettings(settings *config.Config, ofFile bool) error {
	heading := "The file's settings. No running controller answers, so none is in effect."
	if ofFile {
		heading = "The file's settings."
	} else if _, err := controller(settings).Status(); err == nil {
		running, isEdited, err := settings.InEffect()
		if err != nil {
			return fmt.Errorf("%w, or use --file", err)
		}
		if settings, heading = running, "The settings in effect."; isEdited {
			warn(unappliedEdit + ", and --file shows it")
		}
	}
	shown, err := settings.Shown()
	if err == nil {
		_, err = fmt.Fprintf(os.Stdout, "# %s\n%s", heading, shown)
	}
	return err
}

func checkTraps(settings *config.Config) error {
	_, problems := trap.Compile(settings, honey.Seed{})
	return errors.Join(problems...)
}
