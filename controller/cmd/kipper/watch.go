package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/jail"
	"kipper/controller/recorder/display"
	"kipper/controller/recorder/store"
)

const (
	watchInterval = 200 * time.Millisecond
	watchPage     = 512
)

func watchIncidentsCommand() *cobra.Command {
	var filter store.Filter
	return withFilter(withJSON(&cobra.Command{
		Use: "watch", Short: "Print events as they happen; with --since, the stored ones first", Args: cobra.NoArgs,
		RunE: configured(func(command *cobra.Command, settings *config.Config, _ []string) error {
			if filter.Text != "" {
				return errors.New("--text searches stored incidents; use it with `kipper incidents list`")
			}
			if _, err := os.Stat(settings.Database()); err != nil {
				return fmt.Errorf("%w\nhint: has `kipper run` been started, and are you root?", err)
			}
			records, err := store.Read(settings.Database())
			if err != nil {
				return err
			}
			defer records.Close()
			if err := jail.Renounce(); err != nil {
				return err
			}
			watcher := watcher{store: records, filter: filter, asJSON: wantsJSON(command)}
			if filter.Since.IsZero() {
				watcher.last, err = records.LastEvent()
			}
			for more := true; err == nil && command.Context().Err() == nil; more, err = watcher.printNews() {
				if !more {
					time.Sleep(watchInterval)
				}
			}
			return err
		}),
	}), &filter)
}

type watcher struct {
	store  *store.Store
	filter store.Filter
	asJSON bool
	last   int64
	// shown is the incident whose heading was printed last.
	shown string
}

func (w *watcher) printNews() (more bool, err error) {
	events, err := w.store.EventsAfter(w.last, watchPage)
	if err != nil {
		return false, err
	}
	for _, event := range events {
		w.last = event.Number
		about := evidence.Incident{Attempt: incident.Attempt{Time: event.Time}}
		if event.Incident != "" {
			if about, err = w.store.Get(event.Incident); errors.Is(err, store.ErrUnknown) {
				continue
			} else if err != nil {
				return false, err
			}
		}
		if about.Severity = event.Severity; w.filter.Picks(about) {
			if err := w.print(event, about); err != nil {
				return false, err
			}
		}
	}
	return len(events) == watchPage, nil
}

func (w *watcher) print(event evidence.Event, about evidence.Incident) error {
	if w.asJSON {
		return json.NewEncoder(os.Stdout).Encode(struct {
			evidence.Event
			Patch    string `json:"patch,omitempty"`
			SourceIP string `json:"source_ip,omitempty"`
			Test     bool   `json:"test,omitempty"`
		}{event, about.Patch, about.SourceIP, about.Test})
	}
	if about.ID != "" && (about.ID != w.shown || event.Escalates) {
		fmt.Printf("%s  %s from %s on %s  [%s]\n", about.ID, about.Patch, about.SourceIP, about.Site, about.Grade())
	} else if about.ID == "" && w.shown != "" {
		fmt.Println("Kipper itself")
	}
	w.shown = about.ID
	display.Timeline(os.Stdout, event)
	return nil
}
