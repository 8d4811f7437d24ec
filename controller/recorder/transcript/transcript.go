// Package transcript reads an incident's stored conversation as whole requests and responses.
package transcript

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"kipper/controller/common/evidence"
)

// As many as a timeline has events of one kind.
const maxMessagesOfASide = 2000

var kinds = map[evidence.Source]evidence.Kind{evidence.FromClient: evidence.KindRequest, evidence.FromDecoy: evidence.KindResponse}

// Message is a request or a response as it was sent. One without a Head is bytes that start none.
type Message struct {
	Kind         evidence.Kind
	Began, Ended time.Time
	Head, Body   []byte
}

// stream is all that one side has sent on one connection.
type stream struct {
	kind evidence.Kind
	data []byte
	// ends and times are those of its pieces. turns are the places at which the other side spoke.
	ends, turns []int
	times       []time.Time
}

func (s *stream) add(piece evidence.Piece) {
	s.data = append(s.data, piece.Data...)
	s.ends, s.times = append(s.ends, len(s.data)), append(s.times, piece.Time)
}

func (s *stream) pieceAt(place int) int { return sort.SearchInts(s.ends, place+1) }

func (s *stream) timeAt(place int) time.Time { return s.times[s.pieceAt(place)] }

type streamKey struct {
	name   string
	source evidence.Source
}

func streamsOf(pieces []evidence.Piece) map[streamKey]*stream {
	streams, lastSpeaker := map[streamKey]*stream{}, map[string]*stream{}
	for _, piece := range pieces {
		key := streamKey{piece.Name, piece.Source}
		if len(piece.Data) == 0 || kinds[piece.Source] == "" {
			continue
		}
		if streams[key] == nil {
			streams[key] = &stream{kind: kinds[piece.Source]}
		}
		if last := lastSpeaker[piece.Name]; last != nil && last != streams[key] {
			last.turns = append(last.turns, len(last.data))
		}
		lastSpeaker[piece.Name] = streams[key]
		streams[key].add(piece)
	}
	return streams
}

// Read returns the messages in the order in which they began.
func Read(about evidence.Incident, pieces []evidence.Piece) (messages []Message) {
	streams, room := streamsOf(pieces), map[evidence.Source]int{evidence.FromClient: maxMessagesOfASide, evidence.FromDecoy: maxMessagesOfASide}
	for _, key := range slices.SortedFunc(maps.Keys(streams), func(a, b streamKey) int {
		return cmp.Or(streams[a].times[0].Compare(streams[b].times[0]), cmp.Compare(a.name, b.name), cmp.Compare(a.source, b.source))
	}) {
		cut := cutLines
		// The first release's pieces have no name, and its incidents one connection.
		if strings.HasSuffix(key.name, evidence.InFrames) || (key.name == "" && about.IsHTTP2()) {
			cut = cutFrames
		}
		found := cut(streams[key], room[key.source])
		messages, room[key.source] = append(messages, found...), room[key.source]-len(found)
	}
	slices.SortStableFunc(messages, func(a, b Message) int { return a.Began.Compare(b.Began) })
	return messages
}

// header returns the value of a head's last header of that name, in lower case.
func header(head []byte, name string) (value string) {
	for line := range bytes.Lines(head) {
		if before, after, _ := bytes.Cut(line, []byte(":")); bytes.EqualFold(before, []byte(name)) {
			value = strings.ToLower(string(bytes.TrimSpace(after)))
		}
	}
	return value
}
