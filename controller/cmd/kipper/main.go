// Kipper is the command that admins use. `kipper run` becomes the monitor, and so leaves all of this behind.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/tool/hangup"
)

// version is that of debian/changelog.
const version = "0.2.0"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := rootCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kipper: error:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:              "kipper",
		Short:            "Kipper moves attacks on fixed flaws into decoys, where they seem to work",
		Version:          version,
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { hangup.Release() },
	}
	root.PersistentFlags().String("config", config.DefaultPath, "the configuration `file`")
	root.AddCommand(
		initCommand(), runCommand(), statusCommand(), rearmCommand(), decoyCommand(), decoysCommand(),
		patchesCommand(), configCommand(), honeytokensCommand(), manualCommand(),
		untilHangUp(demoCommand()), untilHangUp(doctorCommand()), untilHangUp(auditCommand()),
	)
	root.AddCommand(analystCommands()...)
	return root
}

func warn(text string) { fmt.Fprintln(os.Stderr, "kipper: warning:", text) }

func configPath(command *cobra.Command) string { return command.Flag("config").Value.String() }

// configured adapts a command that needs the configuration.
func configured(run func(*cobra.Command, *config.Config, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, arguments []string) error {
		settings, err := config.Load(configPath(command))
		if err != nil {
			return err
		}
		return run(command, settings, arguments)
	}
}

// group makes a command that only holds others, and that fails on any other word.
func group(name, summary string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: summary, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(members...)
	return command
}

// untilHangUp ends a command that makes scratch sites, tidily, when its terminal closes.
func untilHangUp(command *cobra.Command) *cobra.Command {
	run := command.RunE
	command.RunE = func(command *cobra.Command, arguments []string) error {
		ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP)
		defer stop()
		command.SetContext(ctx)
		return run(command, arguments)
	}
	return command
}

func withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().Bool("json", false, "print JSON, for tools")
	return command
}

// report prints value as JSON if --json was given, and otherwise calls forPeople.
func report(command *cobra.Command, value any, forPeople func()) error {
	if !wantsJSON(command) {
		forPeople()
		return nil
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
