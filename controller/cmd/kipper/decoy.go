package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"kipper/controller/config"
	"kipper/controller/daemon"
)

func decoyCommand() *cobra.Command {
	build := &cobra.Command{
		Use: "build", Short: "Build the decoys' files again, from the public content and the overlay", Args: cobra.NoArgs,
		RunE: configured(func(_ *cobra.Command, settings *config.Config, _ []string) error {
			if _, err := controller(settings).Status(); err == nil {
				if err := controller(settings).Rebuild(); err != nil {
					return err
				}
				fmt.Println("built; new decoys have the present content")
				return nil
			}
			if err := daemon.TryImages(settings); err != nil {
				return err
			}
			fmt.Println("the content is fit for decoys; the controller builds it when it starts")
			return nil
		}),
	}
	return group("decoy", "Make the decoys' image", build)
}
