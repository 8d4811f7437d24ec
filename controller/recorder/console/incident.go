package console

// This file answers the questions about one incident.

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/bundle"
	"kipper/controller/recorder/store"
	"kipper/controller/recorder/transcript"
)

const (
	previewBytes = 2048
	maxLineBytes = 512
)

// step is an event, or a whole message in the place of the events that tell of its parts.
type step struct {
	evidence.Event
	// Message counts from 1. It is 0 where the message's bytes were not kept, and Detail is all that is known.
	Message int `json:"message,omitempty"`
	// Size is as it was sent. Cut means that Detail is only its start.
	Size int    `json:"size,omitempty"`
	Cut  bool   `json:"cut,omitempty"`
	Note string `json:"note,omitempty"`
}

// stepOf puts a response where it ended, and so after the commands whose output it holds.
func stepOf(message transcript.Message, place, limit int) step {
	decoded := message.Decode(limit)
	shown := decoded.Data[:min(len(decoded.Data), limit)]
	line, _, _ := bytes.Cut(bytes.TrimLeft(shown, "\r\n"), []byte("\n"))
	event := evidence.Event{
		Time: message.Began, Kind: message.Kind, Detail: incident.Printable(shown),
		Text: incident.Shorten(incident.Printable(bytes.TrimSuffix(line, []byte("\r"))), maxLineBytes),
	}
	if len(message.Head) == 0 {
		event.Text = "(more) " + event.Text
	}
	if message.Kind == evidence.KindResponse {
		event.Time = message.Ended
	}
	return step{event, place, len(message.Head) + len(message.Body), decoded.Cut || len(shown) < len(decoded.Data), decoded.Note}
}

func (a api) conversation(request *http.Request) (store.Story, []transcript.Message, error) {
	story, err := a.records.Story(request.PathValue("id"))
	if err != nil {
		return story, nil, err
	}
	pieces, err := a.records.Pieces(story.ID, evidence.FromClient, evidence.FromDecoy)
	for i := range pieces {
		// An event's time is held to the same bound.
		pieces[i].Time = slices.MaxFunc([]time.Time{pieces[i].Time, story.Time}, time.Time.Compare)
	}
	return story, transcript.Read(story.Incident, pieces), err
}

func (a api) timeline(request *http.Request) (any, error) {
	story, messages, err := a.conversation(request)
	if err != nil {
		return nil, err
	}
	// Both lists are in the order of their times. reach is where the messages that have begun by now end.
	steps, next, reach := []step{}, 0, map[evidence.Kind]time.Time{}
	for _, event := range story.Events {
		for ; next < len(messages) && !messages[next].Began.After(event.Time); next++ {
			if message := messages[next]; message.Ended.After(reach[message.Kind]) {
				reach[message.Kind] = message.Ended
			}
		}
		if event.Time.After(reach[event.Kind]) {
			isTalk := event.Kind == evidence.KindRequest || event.Kind == evidence.KindResponse
			steps = append(steps, step{Event: event, Cut: isTalk && (event.Detail == "" || len(evidence.Raw(event.Detail)) == previewBytes)})
		}
	}
	for i, message := range messages {
		steps = append(steps, stepOf(message, i+1, previewBytes))
	}
	slices.SortStableFunc(steps, func(a, b step) int { return a.Time.Compare(b.Time) })
	story.Contacts, story.Honeytokens = nil, nil
	return struct {
		evidence.Incident
		Steps []step `json:"steps"`
	}{story.Incident, steps}, nil
}

func (a api) message(request *http.Request) (any, error) {
	_, messages, err := a.conversation(request)
	if err != nil {
		return nil, err
	}
	place, err := strconv.Atoi(request.PathValue("place"))
	if err != nil || place < 1 || place > len(messages) {
		return nil, badRequest{fmt.Errorf("there is no message %q; the incident has %d", request.PathValue("place"), len(messages))}
	}
	return stepOf(messages[place-1], place, transcript.MaxBodyBytes), nil
}

// bundle is made whole before any of it is sent, so that a failure cannot pass for a short archive.
func (a api) bundle(request *http.Request) (any, error) {
	archive := new(bytes.Buffer)
	return archive, bundle.Write(archive, a.records, bundle.Manifest{Node: a.node, Incidents: []string{request.PathValue("id")}}, nil)
}
