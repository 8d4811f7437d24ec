package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// manualCommand is for packagers.
func manualCommand() *cobra.Command {
	return &cobra.Command{
		Use: "manual FOLDER", Short: "Write man pages and shell completions, laid out as in /usr/share",
		Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			root := command.Root()
			root.DisableAutoGenTag = true
			var err error
			in := func(dir string) string {
				dir = filepath.Join(arguments[0], dir)
				err = errors.Join(err, os.MkdirAll(dir, 0o755))
				return dir
			}
			man, bash, zsh, fish := in("man/man8"), in("bash-completion/completions"), in("zsh/vendor-completions"), in("fish/vendor_completions.d")
			return errors.Join(err,
				doc.GenManTree(root, &doc.GenManHeader{Section: "8", Source: "Kipper"}, man),
				root.GenBashCompletionFileV2(filepath.Join(bash, "kipper"), true),
				root.GenZshCompletionFile(filepath.Join(zsh, "_kipper")),
				root.GenFishCompletionFile(filepath.Join(fish, "kipper.fish"), true))
		},
	}
}
