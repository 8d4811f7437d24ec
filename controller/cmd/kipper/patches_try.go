package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/tool/catalogue"
	"kipper/controller/tool/patchtest"
)

func testPatchesCommand() *cobra.Command {
	var options patchtest.Options
	command := withJSON(&cobra.Command{
		Use: "test [ID...]", Short: "Send the probes and look-alikes to this host's own sites",
		RunE: configured(func(command *cobra.Command, settings *config.Config, ids []string) error {
			all, err := catalogue.Read(settings)
			if err != nil {
				return err
			}
			chosen, err := choosePatches(settings, all, ids)
			if err != nil {
				return err
			}
			if err := readOptions(&options, chosen); err != nil {
				return err
			}
			if _, isEdited, _ := settings.InEffect(); isEdited {
				warn(unappliedEdit)
			}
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
				fmt.Fprintln(table, "ID\tSERVER\tRESULT\tSITE\tWHY")
				for _, verdict := range verdicts {
					fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", verdict.ID, verdict.Server, verdict.Result, verdict.Site, verdict.Reason)
				}
			}))
		}),
	})
	flags := command.Flags()
	flags.Uint16Var(&options.Port, "port", 0, "test only the sites on this `port`")
	flags.StringVar(&options.Host, "host", "", "test only the site of this `name` or URL; it is never looked up")
	flags.StringVar(&options.Prefix, "prefix", "", "probe under this `path`, not the one found in the server's configuration")
	flags.StringVar(&options.Via, "via", "", "send probes this `way`: proxy, with a proxy's header, or direct (default: proxy if the site trusts one)")
	return command
}

// readOptions puts what was typed into the tester's form.
func readOptions(options *patchtest.Options, chosen []catalogue.Entry) error {
	if options.Via = strings.ToLower(options.Via); !slices.Contains([]string{"", patchtest.ViaProxy, patchtest.ViaDirect}, options.Via) {
		return fmt.Errorf("--via is %q; it must be proxy or direct", options.Via)
	}
	typed := strings.ToLower(strings.TrimSpace(options.Host))
	if !strings.Contains(typed, "//") {
		typed = "//" + typed
	}
	site, err := url.Parse(typed)
	if err != nil {
		return fmt.Errorf("--host is %q; it must be like shop.example.org, or a URL", options.Host)
	}
	port, _ := strconv.ParseUint(site.Port(), 10, 16)
	options.Host, options.Port = strings.TrimSuffix(site.Hostname(), "."), cmp.Or(options.Port, uint16(port))
	switch {
	case options.Prefix == "":
	case len(chosen) != 1:
		return errors.New("--prefix needs the ID of one honey-patch")
	case chosen[0].Prefix == "":
		return fmt.Errorf("the probes of %s go to no path of the site's own, so --prefix would change nothing", chosen[0].ID)
	case strings.ContainsFunc(options.Prefix, func(r rune) bool { return r <= ' ' }):
		return errors.New("--prefix cannot hold spaces or control characters")
	default:
		options.Prefix = "/" + strings.TrimPrefix(options.Prefix, "/")
	}
	return nil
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
		tester, err := patchtest.New(settings, all, server, options)
		if err != nil {
			problems = errors.Join(problems, err)
			continue
		}
		introduce(server, tester)
		found, err := tester.Test(ctx, own)
		verdicts, problems = append(verdicts, found...), errors.Join(problems, err)
		for _, site := range tester.Sites {
			if err == nil && !site.Fired {
				warn(fmt.Sprintf("no probe fired on %s", site))
			}
		}
	}
	return verdicts, problems
}

func introduce(server config.Server, tester *patchtest.Tester) {
	for _, site := range tester.Sites {
		way := map[bool]string{true: "with a proxy's header", false: "directly; if a proxy stands before it, add --via proxy"}[site.AsProxy]
		fmt.Fprintf(os.Stderr, "testing %s on %s %s\n", site, server.Name, way)
	}
	for _, err := range tester.Silent {
		warn(err.Error())
	}
	if tester.Untested > 0 {
		warn(fmt.Sprintf("%d more sites are not tested; name one with --host", tester.Untested))
	}
	banner := tester.Sites[0].Banner
	_, version, namesOne := strings.Cut(banner, "/")
	version, _, _ = strings.Cut(version, " ")
	if server.Persona != "" && namesOne && !strings.HasPrefix(server.Persona+".", version+".") {
		warn(fmt.Sprintf("%s poses as %s, but its banner is %q; restart it with "+server.Kind().BannerSetting, server.Name, server.Persona, banner, server.Persona))
	}
}
