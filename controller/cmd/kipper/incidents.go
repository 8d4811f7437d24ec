package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/jail"
	"kipper/controller/recorder/display"
	"kipper/controller/recorder/store"
)

const tableLength = 100

func analystCommands() []*cobra.Command {
	return []*cobra.Command{
		group("incidents", "Read the record of attempts",
			listIncidentsCommand(), showIncidentCommand(), watchIncidentsCommand(), replayIncidentCommand(), exportIncidentsCommand(),
			holdCommand("hold", "Keep incidents from being deleted", true), holdCommand("release", "Let held incidents be deleted again", false)),
		indicatorsCommand(), consoleCommand(), captureCommand(),
	}
}

// withStore adapts a command that reads the store. The recorder writes that, so it is not read as root.
func withStore(run func(*cobra.Command, *store.Store, []string) error) func(*cobra.Command, []string) error {
	return configured(func(command *cobra.Command, settings *config.Config, arguments []string) error {
		records, err := store.Read(settings.Database())
		if err != nil {
			return err
		}
		defer records.Close()
		if err := jail.Renounce(); err != nil {
			return err
		}
		return run(command, records, arguments)
	})
}

func wantsJSON(command *cobra.Command) bool {
	wanted, _ := command.Flags().GetBool("json")
	return wanted
}

func listIncidentsCommand() *cobra.Command {
	var filter store.Filter
	command := withFilter(withJSON(&cobra.Command{
		Use: "list", Short: "List incidents, oldest first", Args: cobra.NoArgs,
		RunE: withStore(func(command *cobra.Command, records *store.Store, _ []string) error {
			if wantsJSON(command) {
				return listAsJSON(records, filter)
			}
			limited := !command.Flags().Changed("last")
			if limited {
				filter.Newest = tableLength + 1
			}
			found, err := records.List(filter)
			if err != nil {
				return err
			}
			if limited && len(found) > tableLength {
				found = found[1:]
				defer fmt.Fprintf(os.Stderr, "These are the newest %d. --last 0 lists all.\n", tableLength)
			}
			if len(found) == 0 {
				defer fmt.Fprintln(os.Stderr, "No incident matches.")
			}
			output := bufio.NewWriter(os.Stdout)
			display.Table(output, found)
			return output.Flush()
		}),
	}), &filter)
	command.Flags().IntVar(&filter.Newest, "last", 0, "only the newest `count`, or 0 for all; a table has 100 unless this is given")
	return command
}

// listAsJSON holds one incident at a time, however many there are.
func listAsJSON(records *store.Store, filter store.Filter) error {
	output, separator, end := bufio.NewWriter(os.Stdout), "[\n  ", "[]"
	if err := records.Each(filter, func(each evidence.Incident) error {
		text, err := json.MarshalIndent(each, "  ", "  ")
		if err == nil {
			_, err = fmt.Fprintf(output, "%s%s", separator, text)
		}
		separator, end = ",\n  ", "\n]"
		return err
	}); err != nil {
		return err
	}
	fmt.Fprintln(output, end)
	return output.Flush()
}

func showIncidentCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use: "show ID", Short: "Show one incident and its timeline", Args: cobra.ExactArgs(1),
		RunE: withStore(func(command *cobra.Command, records *store.Store, arguments []string) error {
			story, err := records.Story(arguments[0])
			if err != nil {
				return err
			}
			return report(command, story, func() { display.Tell(os.Stdout, story) })
		}),
	})
}

func replayIncidentCommand() *cobra.Command {
	var speed float64
	command := &cobra.Command{
		Use: "replay ID", Short: "Play an incident's conversation again, with what it caused", Args: cobra.ExactArgs(1),
		RunE: withStore(func(command *cobra.Command, records *store.Store, arguments []string) error {
			if !(speed >= 0) {
				return fmt.Errorf("--speed is %v; it must be 0 or more", speed)
			}
			story, err := records.Story(arguments[0])
			if err != nil {
				return err
			}
			conversation, err := records.Pieces(story.ID, evidence.FromClient, evidence.FromDecoy)
			if err != nil {
				return err
			}
			return display.Replay(command.Context(), os.Stdout, story, conversation, speed)
		}),
	}
	command.Flags().Float64Var(&speed, "speed", 1, "play this many `times` as fast; 0 makes no pauses")
	return command
}

func holdCommand(name, summary string, held bool) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID...", Short: summary, Args: cobra.MinimumNArgs(1),
		RunE: configured(func(_ *cobra.Command, settings *config.Config, ids []string) error {
			records, err := store.Open(settings.Database())
			if err != nil {
				return err
			}
			defer records.Close()
			if err := jail.Renounce(); err != nil {
				return err
			}
			return records.Hold(held, ids...)
		}),
	}
}
