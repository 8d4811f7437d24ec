package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/task"
)

func decoyCommand() *cobra.Command {
	var only string
	build := &cobra.Command{
		Use: "build", Short: "Crawl the sites as an anonymous visitor, and build the decoys' files again", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			if _, err := serversNamed(settings, only); err != nil {
				return err
			}
			subjects, err := subjectsOf(settings)
			if err != nil {
				return err
			}
			failures := checkTraps(settings)
			for _, subject := range subjects {
				if only == "" || only == subject.Server.Name {
					failures = errors.Join(failures, subject.Snapshot(os.Stderr).Take(command.Context()))
				}
			}
			// The overlay may have changed, whether or not a crawl has failed.
			outcome, err := buildLayers(settings, subjects)
			if err = errors.Join(failures, err); err == nil {
				fmt.Println(outcome)
			}
			return err
		}),
	}
	build.Flags().StringVar(&only, "server", "", "crawl only the server of this `name`")
	return group("decoy", "Make the decoys' image", build)
}

func buildLayers(settings *config.Config, subjects []*task.Subject) (outcome string, err error) {
	if status, err := controller(settings).Status(); err == nil && status.Mode == config.Decoy {
		return "built; new decoys have the present content", controller(settings).Rebuild()
	}
	return "the content is fit for decoys; the controller builds it when it starts in decoy mode", tryLayers(subjects)
}

func subjectsOf(settings *config.Config) (subjects []*task.Subject, err error) {
	for _, server := range settings.Servers {
		subject, err := task.NewSubject(settings, server)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, subject)
	}
	return subjects, nil
}

func tryLayers(subjects []*task.Subject) error {
	for _, subject := range subjects {
		if err := subject.TryLayer(); err != nil {
			return err
		}
	}
	return nil
}

// serversNamed returns them all if the name is empty.
func serversNamed(settings *config.Config, name string) (servers []config.Server, err error) {
	for _, server := range settings.Servers {
		if name == "" || name == server.Name {
			servers = append(servers, server)
		}
	}
	if len(servers) == 0 {
		err = fmt.Errorf("no [[server]] has the name %q", name)
	}
	return servers, err
}
