package main

import (
	"errors"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"kipper/controller/common/trap"
	"kipper/controller/tool/catalogue"
	"kipper/controller/tool/coverage"
)

func coverageCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "coverage ACCESS_LOG...", Short: "Show what the traps would have caught in your own logs", Args: cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, logs []string) error {
			settings, err := settingsIfAny(command)
			if err != nil {
				return err
			}
			traps, problems := trap.Load(settings.Traps)
			if len(problems) > 0 {
				return errors.Join(problems...)
			}
			applications := catalogue.Applications(settings, traps)
			traps = slices.DeleteFunc(traps, func(each *trap.Trap) bool { return slices.Contains(settings.Patches.Disabled, each.ID) })
			set, err := trap.NewSet(traps, applications)
			if err != nil {
				return err
			}
			found, err := coverage.Read(set, logs)
			if err != nil {
				return err
			}
			return report(command, found, func() { found.Print(os.Stdout) })
		},
	})
}
