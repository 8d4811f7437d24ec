package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/monitor"
)

func decoyCommand() *cobra.Command {
	var only string
	build := &cobra.Command{
		Use: "build", Short: "Crawl the sites as an anonymous visitor, and build the decoys' files again", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			servers, err := serversNamed(settings, only)
			if err != nil {
				return err
			}
			var failures error
			for _, server := range servers {
				failures = errors.Join(failures, monitor.TakeSnapshot(command.Context(), settings, server, os.Stderr))
			}
			// The overlay may have changed, whether or not a crawl has failed.
			outcome, err := buildLayers(settings)
			if err = errors.Join(failures, err); err == nil {
				fmt.Println(outcome)
			}
			return err
		}),
	}
	build.Flags().StringVar(&only, "server", "", "crawl only the server of this `name`")
	return group("decoy", "Make the decoys' image", build)
}

func buildLayers(settings *config.Config) (outcome string, err error) {
	if status, err := controller(settings).Status(); err == nil && status.Mode == config.Decoy {
		return "built; new decoys have the present content", controller(settings).Rebuild()
	}
	return "the content is fit for decoys; the controller builds it when it starts in decoy mode", monitor.TryImages(settings)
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
