package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/jail"
	"kipper/controller/recorder/anonymize"
	"kipper/controller/recorder/bundle"
	"kipper/controller/recorder/store"
	"kipper/controller/tool/pcap"
)

// anonymizing is the flags that choose how addresses are replaced.
type anonymizing struct{ mode, keyFile string }

func (a *anonymizing) addTo(command *cobra.Command, withoutKey string) *cobra.Command {
	command.Flags().StringVar(&a.mode, "anonymize", "", "replace addresses in this `way`: zero, or prefix for Crypto-PAn")
	command.Flags().StringVar(&a.keyFile, "key", "", "the `file` with Crypto-PAn's 32-byte key, made if it is not there (default: "+withoutKey+")")
	return command
}

func (a *anonymizing) mapper(defaultKeyFile string) (*anonymize.Mapper, error) {
	if a.keyFile != "" && a.mode != "prefix" {
		return nil, errors.New("--key needs --anonymize prefix")
	}
	return anonymize.New(a.mode, func() ([]byte, error) { return anonymize.Key(cmp.Or(a.keyFile, defaultKeyFile)) })
}

// endOnSignals is for a long command that has nothing to tidy up.
func endOnSignals() { signal.Reset(os.Interrupt, syscall.SIGTERM) }

func exportIncidentsCommand() *cobra.Command {
	var filter store.Filter
	var addresses anonymizing
	var path string
	command := withFilter(&cobra.Command{
		Use: "export [ID...]", Short: "Write incidents with all their evidence into one archive",
		RunE: configured(func(_ *cobra.Command, settings *config.Config, ids []string) error {
			endOnSignals()
			mapper, err := addresses.mapper(filepath.Join(settings.StateDir, "anonymize-key"))
			if err != nil {
				return err
			}
			records, err := store.Read(settings.Database())
			if err != nil {
				return err
			}
			defer records.Close()
			manifest := bundle.Manifest{Node: settings.NodeName(), Anonymized: addresses.mode}
			if manifest.Incidents, err = chosen(records, filter, ids); err != nil {
				return err
			}
			if len(ids) == 1 {
				path = cmp.Or(path, "kipper-"+ids[0]+".tar.gz")
			}
			return export(cmp.Or(path, "kipper-incidents.tar.gz"), records, manifest, mapper)
		}),
	}, &filter)
	command.Flags().IntVar(&filter.Newest, "last", 0, "only the newest `count`")
	command.Flags().StringVarP(&path, "output", "o", "", "the new `file`, or - for standard output (default: kipper-ID.tar.gz)")
	return addresses.addTo(command, "anonymize-key in state_dir")
}

func chosen(records *store.Store, filter store.Filter, named []string) (ids []string, err error) {
	if len(named) > 0 && filter != (store.Filter{}) {
		return nil, errors.New("give either IDs or filters")
	}
	for _, id := range named {
		if _, err := records.Get(id); err != nil {
			return nil, err
		}
	}
	if len(named) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(named))), nil
	}
	ids, err = records.IDs(filter)
	if err == nil && len(ids) == 0 {
		err = errors.New("no incident matches")
	}
	return ids, err
}

func export(path string, records *store.Store, manifest bundle.Manifest, mapper *anonymize.Mapper) (err error) {
	file := os.Stdout
	if path != "-" {
		if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
			return err
		}
	}
	if err = jail.Renounce(); err == nil {
		err = errors.Join(bundle.Write(file, records, manifest, mapper), file.Close())
	}
	if err != nil {
		return fmt.Errorf("%s is not complete: %w", file.Name(), err)
	}
	fmt.Fprintf(os.Stderr, "wrote %s; incidents: %d\n", file.Name(), len(manifest.Incidents))
	return nil
}

func captureCommand() *cobra.Command {
	var addresses anonymizing
	summary := withJSON(&cobra.Command{
		Use: "summary FILE", Short: "List the TCP flows and DNS answers of a pcap or pcapng file; - is standard input", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			endOnSignals()
			mapper, err := addresses.mapper("")
			file := os.Stdin
			if err == nil && arguments[0] != "-" {
				file, err = os.Open(arguments[0])
			}
			if err == nil {
				err = jail.Renounce()
			}
			if err != nil {
				return err
			}
			summary, err := pcap.Summarize(file, mapper)
			if err == nil || errors.Is(err, pcap.ErrDamaged) {
				var printErr error
				err = errors.Join(err, report(command, summary, func() { printErr = summary.Print(os.Stdout) }), printErr)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", file.Name(), err)
			}
			return nil
		},
	})
	return group("capture", "Read packet captures", addresses.addTo(summary, "a new key for each run"))
}
