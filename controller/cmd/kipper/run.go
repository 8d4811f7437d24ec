package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/monitor"
	"kipper/controller/monitor/handoff"
	"kipper/controller/monitor/lifecycle"
	"kipper/controller/monitor/lifecycle/hangup"
	"kipper/controller/monitor/stock"
	"kipper/controller/task/snapshot"
)

const stockCheckInterval = 5 * time.Second

func runCommand() *cobra.Command {
	var options handoff.Options
	command := &cobra.Command{
		Use: "run", Short: "Run the controller in the foreground", Args: cobra.NoArgs,
		Long: "Run the controller in the foreground, until SIGTERM. On SIGHUP it reads its configuration again.",
		// This takes the place of the root command's, so SIGHUP stays caught.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Unredacted && !startedByDemo() {
				return errors.New("only `kipper demo` can switch redaction off")
			}
			return runController(command.Context(), configPath(command), options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.KeepImages, "keep-images", "", "")
	flags.BoolVar(&options.Unredacted, "no-redaction", false, "")
	flags.Lookup("keep-images").Hidden = true
	flags.Lookup("no-redaction").Hidden = true
	return command
}

func runController(ctx context.Context, path string, options handoff.Options) error {
	var systemd lifecycle.Systemd
	go systemd.FeedWatchdog(ctx)

	var proven *config.Config
	serve := func(ctx context.Context, settings *config.Config, ready func()) error {
		systemd.Starting()
		defer context.AfterFunc(ctx, systemd.Pause)()
		// New settings that give no decoys give way to the old ones.
		options.NeedsDecoys = proven != nil && proven != settings
		options.Ready = func() {
			proven = settings
			systemd.Ready("serving in "+settings.Mode+" mode", func() error {
				_, err := controller(settings).Status()
				return err
			})
			go stock.Watch(ctx, settings.Servers, stockCheckInterval, controller(settings).Alert)
			for _, server := range settings.Servers {
				go snapshot.Refresh(ctx, settings, server, controller(settings).Alert)
			}
			ready()
		}
		return monitor.Run(ctx, settings, options)
	}
	load := func() (*config.Config, error) { return config.Load(path) }
	return lifecycle.Controller{Load: load, Serve: serve}.Run(ctx, hangup.Signals)
}

// startedByDemo reports whether the parent runs this same program.
func startedByDemo() bool {
	self, _ := os.Stat("/proc/self/exe")
	parent, _ := os.Stat(fmt.Sprintf("/proc/%d/exe", os.Getppid()))
	return os.SameFile(self, parent)
}
