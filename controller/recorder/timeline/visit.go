package timeline

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/wire"
	"kipper/controller/helper/traffic"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/relay"
	"kipper/controller/monitor/watch/trace"
)

const (
	// The helper starts this much later, to leave the processor to the decoy's first answer.
	headStart = 30 * time.Millisecond
	// Events come by several ways. Each is held for some turns, so that they are stored in order.
	flushInterval = 100 * time.Millisecond
	turnsHeld     = 3
	killTimeout   = 5 * time.Second
	maxSentBytes  = 200
)

// Visit is the watch on one decoy.
type Visit struct {
	// Tap must be given what the relay carries.
	Tap *traffic.Tap

	gatherer *Gatherer
	decoy    *decoy.Decoy
	timeline *timeline
	files    *files
	// stops end the ways of watching, once each has shown all that it saw.
	stops []func()

	ending  context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// Watch starts to watch a decoy, before anything of the visitor's runs in it. It is on the
// hand-off's path, and makes three system calls. Follow it with Begin and End, or with Abandon.
func (g *Gatherer) Watch(watched *decoy.Decoy, record incident.Incident) *Visit {
	visit := &Visit{Tap: traffic.NewTap(), gatherer: g, decoy: watched, timeline: newTimeline(g.recorder, g.room)}
	visit.timeline.record = record
	visit.files = newFiles(visit.timeline, watched.IsHoney)
	if err := visit.watchPrograms(); err != nil {
		visit.timeline.miss(noPrograms + err.Error())
	}
	if err := visit.watchFiles(); err != nil {
		visit.timeline.miss(noFiles + err.Error())
	}
	watched.StandIns.Watch(visit.contacted)
	visit.stops = append(visit.stops, watched.StandIns.Close)
	return visit
}

func (v *Visit) watchPrograms() error {
	tracer, err := v.gatherer.tracer()
	if err != nil {
		return err
	}
	if v.decoy.Vantage.Cgroup == 0 {
		return errors.New("the host has no cgroup v2 hierarchy")
	}
	stop, err := tracer.Watch(v.decoy.Vantage.Cgroup, v.ran)
	if err == nil {
		v.timeline.seesPrograms = true
		v.stops = append(v.stops, func() { v.timeline.lose(stop(), 0) })
	}
	return err
}

func (v *Visit) watchFiles() error {
	if v.gatherer.filesErr != nil {
		return v.gatherer.filesErr
	}
	watch, err := v.gatherer.files.Watch(v.decoy.Container.Root, v.files)
	if err == nil {
		v.stops = append(v.stops, func() {
			lost, exhausted := watch.Stop()
			if v.timeline.lose(lost, 0); exhausted {
				v.timeline.miss(noFiles + "the watch ended after 200,000 uses of files")
			}
		})
	}
	return err
}

// Abandon ends the watch on a hand-off that failed.
func (v *Visit) Abandon() {
	for _, stop := range v.stops {
		stop()
	}
}

// Begin starts to store evidence for a hand-off that has succeeded. It takes over memory, the
// decoy's verified pages, which may be nil.
func (v *Visit) Begin(record incident.Incident, ask *wire.Ask, memory *os.File) {
	v.files.since = time.Now()
	v.timeline.update(func(growing *incident.Incident) {
		growing.Outcome, growing.Decoy, growing.Honeytokens = record.Outcome, record.Decoy, record.Honeytokens
		growing.Stages, growing.HandoffMS = record.Stages, record.HandoffMS
	})
	v.ending, v.end = context.WithCancel(context.Background())
	v.running.Go(func() { v.witness(record, ask, memory) })
	v.running.Go(func() {
		// Turns are counted, not time, so that after a stall the other ways get to catch up.
		var turns [turnsHeld]time.Time
		for turn := 0; ; turn = (turn + 1) % turnsHeld {
			select {
			case <-time.After(flushInterval):
				v.timeline.flush(turns[turn])
				turns[turn] = time.Now()
			case <-v.ending.Done():
				return
			}
		}
	})
}

func (v *Visit) witness(record incident.Incident, ask *wire.Ask, memory *os.File) {
	job := traffic.Job{
		Began: record.Time, Line: ask.Request, HTTP2: record.IsHTTP2(), Secrets: secretsOf(ask),
		ClientPort: wire.Address(ask.Peer).Port(), ServerPort: record.DestPort, Room: v.timeline.share(string(evidence.Packet)),
	}
	packets, err := v.decoy.Vantage.Packets, v.decoy.Vantage.PacketsErr
	if err == nil {
		err = traffic.Focus(packets, job.ClientPort, job.ServerPort)
	}
	if err != nil {
		packets = nil
		v.timeline.miss(noPackets + err.Error())
	}
	time.Sleep(headStart)
	if err := traffic.Run(v.ending, v.gatherer.helper, job, v.Tap, memory, packets, v.found); err != nil {
		v.timeline.miss(noConversation + err.Error())
	}
}

// End ends the decoy's processes, and stores the rest of the evidence.
func (v *Visit) End(summary relay.Summary) {
	v.decoy.Container.Kill()
	v.decoy.Container.Init.Wait(time.Now().Add(killTimeout))
	v.Abandon()
	v.Tap.Close()
	v.end()
	v.files.sweep(v.decoy.Vantage.Changes)
	v.running.Wait()
	v.timeline.update(func(record *incident.Incident) {
		record.Ended, record.End = time.Now().UTC(), summary.End
		record.BytesFromClient, record.BytesToClient = summary.FromClient, summary.ToClient
	})
	v.timeline.flush(time.Now())
}

// found takes from the helper only what it has any business to say.
func (v *Visit) found(finding traffic.Finding) {
	if e := finding.Event; e != nil && (e.Kind == evidence.KindRequest || e.Kind == evidence.KindResponse) {
		v.timeline.add(evidence.Event{Time: e.Time, Kind: e.Kind, Text: e.Text, Detail: e.Detail})
	} else if e != nil && e.Kind == evidence.KindConnect {
		v.timeline.add(evidence.Event{Time: e.Time, Kind: e.Kind, Text: e.Text, Destination: e.Destination, Transport: e.Transport})
	}
	if p := finding.Piece; p != nil && (p.Source == evidence.FromClient || p.Source == evidence.FromDecoy || p.Source == evidence.Packet) {
		v.timeline.keep(evidence.Piece{Source: p.Source, Time: p.Time, Data: p.Data})
	}
	if finding.Missing != "" {
		v.timeline.miss(finding.Missing)
	}
	v.timeline.lose(finding.LostEvents, finding.LostBytes)
}

func (v *Visit) ran(exec trace.Exec) {
	process := &evidence.Process{
		PID: exec.PID, Executable: incident.Printable(exec.Executable), ParentPID: exec.ParentPID, ParentName: incident.Printable(exec.ParentName),
	}
	arguments := bytes.Split(bytes.TrimSuffix(exec.Arguments, []byte{0}), []byte{0})
	var words []string
	for _, argument := range arguments {
		word := incident.Printable(argument)
		process.Args = append(process.Args, word)
		if word == "" || strings.Contains(word, " ") {
			word = `"` + word + `"`
		}
		words = append(words, word)
	}
	// A program can be started under any name.
	if !bytes.HasSuffix(exec.Executable, arguments[0]) || len(arguments[0]) == 0 {
		words[0] = "[" + process.Executable + "] " + words[0]
	}
	v.timeline.lose(0, exec.LostBytes)
	v.timeline.add(evidence.Event{Time: exec.Time, Kind: evidence.KindExec, Text: strings.Join(words, " "), Process: process})
}

func (v *Visit) contacted(contact incident.Contact) {
	event := evidence.Event{Time: contact.Time, Kind: evidence.KindDNS, Text: contact.Sent, Destination: contact.Destination}
	if contact.Kind != "dns" {
		line, _, _ := bytes.Cut(incident.Raw(contact.Sent), []byte("\n"))
		event.Kind, event.Transport, event.Detail = evidence.KindSent, "tcp", contact.Sent
		event.Text = incident.Shorten(incident.Printable(bytes.TrimSuffix(line, []byte("\r"))), maxSentBytes)
	}
	// A resolver asks for each kind of address at once.
	repeated := false
	v.timeline.update(func(record *incident.Incident) {
		if count := len(record.Contacts); count == maxContacts {
			record.MoreContacts++
			return
		} else if count > 0 {
			last := record.Contacts[count-1]
			repeated = last.Kind == "dns" && last.Sent == contact.Sent && contact.Time.Sub(last.Time) < time.Second
		}
		record.Contacts = append(record.Contacts, contact)
	})
	if !repeated && contact.Sent != "" {
		v.timeline.add(event)
	}
}
