package main

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"kipper/controller/common/webserver"
	"kipper/controller/tool/demo"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	var serve bool
	var addresses []string
	command := &cobra.Command{
		Use: "demo", Short: "Attack a scratch site on loopback, and show what happens", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			for _, text := range addresses {
				address, err := netip.ParseAddr(text)
				if err != nil {
					return fmt.Errorf("--address: %q is not an IP address", text)
				}
				options.Addresses = append(options.Addresses, address)
			}
			if options.KeepImages != "" {
				if options.KeepImages, err = filepath.Abs(options.KeepImages); err != nil {
					return err
				}
			}
			if !serve {
				options.Stock = false
				return demo.Tell(command.Context(), options, os.Stdout)
			}
			running, err := demo.Start(command.Context(), options)
			if err != nil {
				return err
			}
			defer running.Close()
			if err := json.NewEncoder(os.Stdout).Encode(running.Summary()); err != nil {
				return err
			}
			<-command.Context().Done()
			return nil
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Server, "server", webserver.All[0].Name, webserver.Choice())
	flags.BoolVar(&serve, "serve", false, "print one line of JSON, then serve until SIGTERM")
	flags.StringVar(&options.KeepImages, "keep-images", "", "keep each incident's restored images under this `folder`")
	flags.StringSliceVar(&options.Variants, "variant", nil, "run the server in another `mode`; see docs/demo.md")
	flags.BoolVar(&options.Stock, "stock", false, "with --serve: run the server without honey-patches or a controller")
	flags.StringSliceVar(&addresses, "address", nil, "listen on this `address` in place of loopback")
	flags.StringVar(&options.KeyType, "key-type", "rsa", "rsa, ecdsa or ed25519")
	flags.StringVar(&options.Persona, "persona", "", "pose as this `version`, with its flaws and its banner")
	flags.StringVar(&options.Include, "include", "", "more `directives` for the server's configuration")
	flags.StringArrayVar(&options.Settings, "settings", nil, "`TOML` to lay over the controller's configuration")
	flags.BoolVar(&options.Unredacted, "no-redaction", false, "restore whole dumps, to measure what redaction costs")
	return command
}
