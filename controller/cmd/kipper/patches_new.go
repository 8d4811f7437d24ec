package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"kipper/controller/common/webserver"
	"kipper/controller/tool/patchnew"
)

func newPatchCommand() *cobra.Command {
	var options patchnew.Options
	command := withJSON(&cobra.Command{
		Use: "new --from FIX.diff", Short: "Make a honey-patch's folder from an upstream fix", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			made, err := patchnew.Make(command.Context(), options)
			if err != nil {
				return err
			}
			return report(command, made, func() {
				fmt.Printf("wrote %s, with a hook at:\n", made.Folder)
				for _, hook := range made.Hooks {
					fmt.Printf("    %s:%d, in %s\n", hook.File, hook.Line, hook.Function)
				}
				fmt.Println("Each trigger is marked REVIEW, and is false until you write it. See docs/writing-a-honey-patch.md.")
			})
		},
	})
	flags := command.Flags()
	flags.StringVar(&options.From, "from", "", "the fix, as a unified diff in this `file`")
	flags.StringVar(&options.ID, "id", "", "the flaw's `CVE`, if the fix does not name it")
	flags.StringVar(&options.Server, "server", "", webserver.Choice()+", if the diff's paths leave it open")
	flags.StringVar(&options.Source, "source", "", "the server's source `folder`, in place of the one that make unpacked")
	flags.StringVar(&options.Output, "output", "", "the `folder` to make, in place of patches/SERVER/ID")
	_ = command.MarkFlagRequired("from")
	return command
}
