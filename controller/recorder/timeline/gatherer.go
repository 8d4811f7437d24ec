// Package timeline gathers what a visitor does in a decoy, all of it from outside, into one timeline.
package timeline

import (
	"log/slog"
	"sync"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/privsep"
	filewatch "kipper/controller/helper/files"
	"kipper/controller/monitor/watch/trace"
	"kipper/controller/recorder/store"
)

// What is said when a way of watching is missing.
const (
	noPrograms     = "the programs that were run: "
	noFiles        = "honey files read, and files that were deleted again: "
	noPackets      = "packets and connection attempts: "
	noConversation = "the conversation: "
)

// Gatherer is the ways of watching that all decoys share. The host may lack some.
type Gatherer struct {
	recorder *store.Writer
	room     int64
	helper   *privsep.Helper
	settings *config.Config

	files    *filewatch.Watcher
	filesErr error
	// tracer waits until the program is loaded, which takes longer than the rest of the start.
	tracer func() (*trace.Tracer, error)
}

// Start starts a Gatherer, whose helper runs as helperUID.
func Start(settings *config.Config, recorder *store.Writer, helperUID int) (*Gatherer, error) {
	helper, err := privsep.Start("witness", helperUID)
	if err != nil {
		return nil, err
	}
	gatherer := &Gatherer{recorder: recorder, room: int64(settings.Evidence.IncidentMB) << 20, helper: helper, settings: settings}
	gatherer.files, gatherer.filesErr = filewatch.Start()
	gatherer.tracer = sync.OnceValues(func() (*trace.Tracer, error) { return trace.Start(settings.Decoys.Max) })
	go func() {
		for _, missing := range gatherer.Missing() {
			slog.Warn("incidents will lack some evidence", "missing", missing)
		}
	}()
	return gatherer, nil
}

// Missing says what this host cannot gather, and why. Without decoys there is no Gatherer.
func (g *Gatherer) Missing() (missing []string) {
	if g == nil {
		return nil
	}
	if _, err := g.tracer(); err != nil {
		missing = append(missing, noPrograms+incident.Inert(err.Error()))
	}
	if g.filesErr != nil {
		missing = append(missing, noFiles+g.filesErr.Error())
	}
	return missing
}

// Close ends it. No Visit may be open.
func (g *Gatherer) Close() {
	g.helper.Close()
	if tracer, err := g.tracer(); err == nil {
		tracer.Close()
	}
	if g.filesErr == nil {
		g.files.Close()
	}
}
