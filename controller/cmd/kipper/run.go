package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/config"
	"kipper/controller/daemon"
	"kipper/controller/handoff"
)

func runCommand() *cobra.Command {
	var options handoff.Options
	command := &cobra.Command{
		Use: "run", Short: "Run the controller in the foreground", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			if options.Unredacted && !startedByDemo() {
				return errors.New("only `kipper demo` can switch redaction off")
			}
			return daemon.Run(command.Context(), settings, options)
		}),
	}
	flags := command.Flags()
	flags.StringVar(&options.KeepImages, "keep-images", "", "")
	flags.BoolVar(&options.Unredacted, "no-redaction", false, "")
	flags.Lookup("keep-images").Hidden = true
	flags.Lookup("no-redaction").Hidden = true
	return command
}

// startedByDemo reports whether the parent runs this same program.
func startedByDemo() bool {
	self, _ := os.Stat("/proc/self/exe")
	parent, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	return os.SameFile(self, parent)
}
