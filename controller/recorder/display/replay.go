package display

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
)

const maxPause = 2 * time.Second

// Quotes are left as they are: in running text nothing depends on them.
var readable = strings.NewReplacer(`\\`, `\\`, `\"`, `"`)

// Replay writes the conversation and what it caused, with the original pauses divided by speed and
// cut to two seconds. A speed of zero makes none. Each line of the conversation starts with its
// direction, so that it cannot pass for an event.
func Replay(ctx context.Context, output io.Writer, story store.Story, conversation []evidence.Piece, speed float64) error {
	type scene struct {
		time time.Time
		play func()
	}
	var scenes []scene
	say := func(piece evidence.Piece) {
		scenes = append(scenes, scene{piece.Time, func() {
			arrow := map[evidence.Source]string{evidence.FromClient: ">", evidence.FromDecoy: "<"}[piece.Source]
			for line := range bytes.Lines(piece.Data) {
				line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
				fmt.Fprintln(output, arrow, readable.Replace(incident.Printable(line)))
			}
		}})
	}
	speakers := map[evidence.Kind]evidence.Source{evidence.KindRequest: evidence.FromClient, evidence.KindResponse: evidence.FromDecoy}
	for _, event := range story.Events {
		source, isTalk := speakers[event.Kind]
		if !isTalk {
			scenes = append(scenes, scene{event.Time, func() { Timeline(output, event) }})
		} else if story.IsHTTP2() {
			// Its frames mean nothing to a reader, and the events have them decoded.
			say(evidence.Piece{Source: source, Time: event.Time, Data: evidence.Raw(event.Detail)})
		}
	}
	if !story.IsHTTP2() {
		midLine := func(earlier, later evidence.Piece) bool {
			return !bytes.HasSuffix(earlier.Data, []byte("\n")) && later.Time.Sub(earlier.Time) < maxPause/20
		}
		for _, piece := range Turns(conversation, midLine) {
			say(piece)
		}
	}
	slices.SortStableFunc(scenes, func(a, b scene) int { return a.time.Compare(b.time) })
	for i, scene := range scenes {
		if i > 0 && speed > 0 {
			select {
			case <-time.After(time.Duration(min(float64(scene.time.Sub(scenes[i-1].time))/speed, float64(maxPause)))):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		scene.play()
	}
	return nil
}

// Turns joins the pieces that one side sent in a row, wherever `joins` agrees.
func Turns(conversation []evidence.Piece, joins func(earlier, later evidence.Piece) bool) (turns []evidence.Piece) {
	for i, piece := range conversation {
		if i > 0 && conversation[i-1].Source == piece.Source && joins(conversation[i-1], piece) {
			last := &turns[len(turns)-1]
			last.Data = append(last.Data, piece.Data...)
		} else {
			piece.Data = bytes.Clone(piece.Data)
			turns = append(turns, piece)
		}
	}
	return turns
}
