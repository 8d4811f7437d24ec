package main

import (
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
			for path, write := range map[string]func(path string) error{
				"man/man8/kipper.8": func(path string) error {
					return doc.GenManTree(root, &doc.GenManHeader{Section: "8", Source: "Kipper"}, filepath.Dir(path))
				},
				"bash-completion/completions/kipper":    func(path string) error { return root.GenBashCompletionFileV2(path, true) },
				"zsh/vendor-completions/_kipper":        root.GenZshCompletionFile,
				"fish/vendor_completions.d/kipper.fish": func(path string) error { return root.GenFishCompletionFile(path, true) },
			} {
				path = filepath.Join(arguments[0], path)
				if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
					return err
				}
				if err := write(path); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
