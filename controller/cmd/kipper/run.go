package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kipper/controller/common/paths"
)

func runCommand() *cobra.Command {
	var keepImages string
	var unredacted bool
	command := &cobra.Command{
		Use: "run", Short: "Run the controller in the foreground", Args: cobra.NoArgs,
		Long: "Run the controller in the foreground, until SIGTERM. On SIGHUP it reads its configuration again.",
		// This takes the place of the root command's, so that a SIGHUP ends nothing before the monitor catches it.
		PersistentPreRun: func(*cobra.Command, []string) { signal.Ignore(syscall.SIGHUP) },
		RunE: func(command *cobra.Command, _ []string) error {
			monitor := paths.Program("kipper-monitor")
			if unredacted {
				if !startedByDemo() {
					return errors.New("only `kipper demo` can switch redaction off")
				}
				monitor = paths.Lib("kipper/demo/kipper-monitor")
			}
			if command.Context().Err() != nil {
				return nil
			}
			err := syscall.Exec(monitor, []string{"kipper-monitor", configPath(command), keepImages}, os.Environ())
			return fmt.Errorf("%s: %w\nhint: install Kipper's packages again, or run `sudo make` in its folder", monitor, err)
		},
	}
	flags := command.Flags()
	flags.StringVar(&keepImages, "keep-images", "", "")
	flags.BoolVar(&unredacted, "no-redaction", false, "")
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
