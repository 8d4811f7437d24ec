package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/tool/setup"
)

func initCommand() *cobra.Command {
	var only, executable, serverConfig string
	var dryRun, force bool
	var found setup.Findings
	command := &cobra.Command{
		Use: "init", Short: "Find this host's web servers, and write a configuration in observe mode", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			names := setup.Installed()
			switch {
			case only != "":
				names = []string{only}
			case executable != "" || serverConfig != "":
				return errors.New("--executable and --server-config need --server")
			case len(names) == 0:
				return errors.New("found none of Debian's nginx, apache2 and lighttpd\n" +
					"hint: name another with --server, --executable and --server-config")
			}
			for _, name := range names {
				server, err := setup.Examine(name, executable, serverConfig)
				if err != nil {
					return err
				}
				found.Servers = append(found.Servers, server)
			}
			found.ConfigPath = configPath(command)
			if dryRun {
				if err := found.Describe(os.Stderr); err != nil {
					return err
				}
				return found.Draft(os.Stdout)
			}
			return initialise(command.Context(), found, force)
		},
	}
	flags := command.Flags()
	flags.StringVar(&only, "server", "", "set up only the server of this `name`")
	flags.StringVar(&executable, "executable", "", "that server's `program`, if it is not Debian's")
	flags.StringVar(&serverConfig, "server-config", "", "that server's main configuration `file`, if it is not Debian's")
	flags.StringVar(&found.StateDir, "state-dir", config.Default().StateDir, "the `folder` for incidents and images")
	flags.StringVar(&found.EventLog, "event-log", "/var/log/kipper/events.jsonl", "the `file` for events")
	flags.BoolVar(&dryRun, "dry-run", false, "print the configuration, and change nothing")
	flags.BoolVar(&force, "force", false, "replace a configuration that exists, keeping it as FILE.old")
	return command
}

func initialise(ctx context.Context, found setup.Findings, force bool) error {
	if os.Geteuid() != 0 {
		return errors.New("`kipper init` must run as root, unless with --dry-run")
	}
	_, err := os.Lstat(found.ConfigPath)
	replacing := err == nil
	if replacing && !force {
		return fmt.Errorf("%s exists\nhint: --force replaces it, and --dry-run prints what would be written", found.ConfigPath)
	}
	var text bytes.Buffer
	if err := found.Describe(os.Stdout); err != nil {
		return err
	}
	if err := found.Draft(&text); err != nil {
		return err
	}
	settings, err := config.Parse(text.Bytes())
	if err != nil {
		return fmt.Errorf("what was found makes no valid configuration: %w\nhint: --dry-run prints it, to mend by hand", err)
	}
	if replacing {
		if err := os.Rename(found.ConfigPath, found.ConfigPath+".old"); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(filepath.Dir(found.ConfigPath), 0o755); err != nil {
		return err
	}
	// The admin may add credentials to it.
	if err := renameio.WriteFile(found.ConfigPath, text.Bytes(), 0o600); err != nil {
		return err
	}
	fmt.Printf("\nwrote %s, in observe mode\n", found.ConfigPath)
	subjects, err := subjectsOf(settings)
	if err != nil {
		return err
	}
	for _, subject := range subjects {
		// A server may well be stopped at this point, and the controller tries again by itself.
		if err := subject.Snapshot(os.Stdout).Take(ctx); ctx.Err() != nil {
			return err
		} else if err != nil {
			fmt.Printf("%v\nDecoys have none of its content until `kipper decoy build` succeeds.\n", err)
		}
	}
	if err := tryLayers(subjects); err != nil {
		return fmt.Errorf("building the decoy image: %w\nhint: mend %s, then run `kipper decoy build`", err, found.ConfigPath)
	}
	fmt.Println("built the decoy image, and found none of your keys or known credentials in it")
	return found.Advise(os.Stdout)
}
