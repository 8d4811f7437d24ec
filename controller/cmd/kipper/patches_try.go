package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/task/production"
	"kipper/controller/tool/catalogue"
	"kipper/controller/tool/patchtest"
)

func testPatchesCommand() *cobra.Command {
	var options patchtest.Options
	command := withJSON(&cobra.Command{
		Use: "test [ID...]", Short: "Send the probes and look-alikes to this host's own servers",
		RunE: configured(func(command *cobra.Command, settings *config.Config, ids []string) error {
			all, err := catalogue.Read(settings)
			if err != nil {
				return err
			}
			chosen, err := choosePatches(settings, all, ids)
			if err != nil {
				return err
			}
			if options.Prefix != "" && (len(chosen) != 1 || chosen[0].Prefix == "" || options.Prefix[0] != '/') {
				return errors.New("--prefix takes a path that starts with /, and the ID of one patch whose manifest has a prefix")
			}
			if strings.ContainsFunc(options.Host+options.Prefix, func(r rune) bool { return r <= ' ' }) {
				return errors.New("--host and --prefix cannot hold spaces or control characters")
			}
			warnOfPatches(production.PatchWarnings(settings)...)
			verdicts, err := testPatches(command.Context(), settings, all, chosen, options)
			if slices.ContainsFunc(verdicts, func(verdict patchtest.Verdict) bool { return verdict.Result == patchtest.Failed }) {
				err = errors.Join(err, errors.New("a patch failed its test"))
			}
			if len(verdicts) == 0 {
				return err
			}
			return errors.Join(err, report(command, verdicts, func() {
				table := newTable()
				defer table.Flush()
				fmt.Fprintln(table, "ID\tSERVER\tRESULT\tWHY")
				for _, verdict := range verdicts {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", verdict.ID, verdict.Server, verdict.Result, verdict.Reason)
				}
			}))
		}),
	})
	flags := command.Flags()
	flags.Uint16Var(&options.Port, "port", 0, "use this listening `port` of the server's, not its lowest")
	flags.StringVar(&options.Host, "host", "localhost", "the `name` to send in Host and SNI; it is never looked up")
	flags.StringVar(&options.Prefix, "prefix", "", "probe under this `path`, not the one found in the server's configuration")
	return command
}

func choosePatches(settings *config.Config, all catalogue.Catalogue, ids []string) (chosen []catalogue.Entry, err error) {
	for _, id := range ids {
		entry, err := all.Find(id)
		if err != nil {
			return nil, err
		}
		if entry.State == "" {
			return nil, fmt.Errorf("%s is for %s, which has no [[server]] table", entry.ID, entry.Server)
		}
		chosen = append(chosen, entry)
	}
	if len(ids) == 0 {
		chosen = slices.DeleteFunc(slices.Clone(all.Entries), func(entry catalogue.Entry) bool { return entry.IsTrap() && !settings.Traps.Enabled })
	}
	return chosen, nil
}

// testPatches goes on to the next server when one cannot be tested.
func testPatches(ctx context.Context, settings *config.Config, all catalogue.Catalogue, chosen []catalogue.Entry,
	options patchtest.Options) (verdicts []patchtest.Verdict, problems error) {
	for _, server := range settings.Servers {
		own := slices.DeleteFunc(slices.Clone(chosen), func(entry catalogue.Entry) bool { return !entry.IsFor(server.Name) })
		if len(own) == 0 {
			continue
		}
		tester, err := patchtest.New(settings, server, options)
		if err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		fmt.Fprintf(os.Stderr, "testing %s at %s\n", server.Name, tester.Address())
		_, version, namesOne := strings.Cut(tester.Banner, "/")
		version, _, _ = strings.Cut(version, " ")
		if server.Persona != "" && namesOne && !strings.HasPrefix(server.Persona+".", version+".") {
			warnOfPatches(fmt.Sprintf("%s poses as %s, but its banner is %q; restart it with "+server.Kind().BannerSetting,
				server.Name, server.Persona, tester.Banner, server.Persona))
		}
		for _, entry := range own {
			verdict, err := tester.Test(ctx, entry, all.WhyOff(entry, server.Name, cmp.Or(options.Host, "localhost")))
			if err != nil {
				problems = errors.Join(problems, err)
				break
			}
			verdicts = append(verdicts, verdict)
		}
	}
	return verdicts, problems
}
