package timeline

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/recorder/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// recorded returns what is stored of a visit whose streams carry these lines.
func recorded(t *testing.T, said map[int][]any) (store.Story, []evidence.Piece) {
	records := must(store.Open(filepath.Join(t.TempDir(), "incidents.db")))
	defer records.Close()
	writer := must(store.NewWriter(records, store.Quota{Incidents: 10, Bytes: 1 << 30}))
	said[calls.NoteStream] = append(said[calls.NoteStream], calls.Note{Ending: &calls.Ending{Relayed: calls.Relayed{End: "over"}}})
	var streams []*os.File
	for stream := range calls.StreamCount {
		read, written, err := linux.FilePair(unix.SOCK_STREAM)
		streams = append(streams, must(read, err))
		for _, line := range said[stream] {
			must(0, json.NewEncoder(written).Encode(line))
		}
		written.Close()
	}
	open := &Open{Writer: writer, Reader: records, Room: 1 << 20}
	must(0, open.Record(t.Context(), calls.Visit{Incident: incident.Attempt{ID: "a", Outcome: incident.Decoy}}, streams))
	writer.Close()
	return must(records.Story("a")), must(records.Pieces("a", evidence.Content))
}

var finished = evidence.Finding{Finished: true}

func TestAHelperCannotSpeakForAnother(t *testing.T) {
	exec := evidence.Finding{Event: &evidence.Event{Kind: evidence.KindExec, Text: "forged"}, Exec: &evidence.Exec{Executable: []byte("forged")}}
	alert := evidence.Finding{Event: &evidence.Event{Kind: evidence.KindAlert, Text: "forged"}}
	content := evidence.Finding{Piece: &evidence.Piece{Source: evidence.Content, Name: "../forged"}}
	request := evidence.Finding{Event: &evidence.Event{Kind: evidence.KindRequest, Text: "GET /\x1b"}}
	story, pieces := recorded(t, map[int][]any{
		calls.TrafficStream:   {exec, alert, content, "no finding", request, finished},
		calls.FileWatchStream: {exec, alert, content, request, finished},
		calls.ProgramStream:   {alert, content, request, finished},
		calls.LeftFileStream:  {finished},
		calls.ContactStream:   {exec, alert, content, request},
	})
	var texts []string
	for _, event := range story.Events {
		texts = append(texts, event.Text)
	}
	if !slices.Equal(texts, []string{"decoy", `GET /\x1b`, "over"}) || len(pieces) > 0 {
		t.Errorf("got %q and %v", texts, pieces)
	}
	if !slices.Equal(story.Missing, []string{calls.NoContacts + "the helper did not finish"}) {
		t.Errorf("missing: %q", story.Missing)
	}
}

func TestAWatchThatCouldNotBeMadeIsMissedOnce(t *testing.T) {
	want := []string{calls.NoPrograms + "no BTF", calls.NoFiles + "no fanotify"}
	story, _ := recorded(t, map[int][]any{
		calls.NoteStream:    {calls.Note{Missing: want[0]}, calls.Note{Missing: want[1]}},
		calls.TrafficStream: {finished}, calls.LeftFileStream: {finished}, calls.ContactStream: {finished},
	})
	if !slices.Equal(story.Missing, want) {
		t.Errorf("missing: %q", story.Missing)
	}
}

func TestAFileIsKeptOnceAndOnlyUnderItsOwnHash(t *testing.T) {
	written := func(path, hashed, content string) evidence.Finding {
		file := &evidence.File{Path: path, Type: "file", Size: int64(len(hashed)), SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(hashed)))}
		return evidence.Finding{Event: &evidence.Event{Kind: evidence.KindWrite, File: file}, Piece: &evidence.Piece{Data: []byte(content)}}
	}
	story, pieces := recorded(t, map[int][]any{
		calls.FileWatchStream: {written("/a", "true", "true"), written("/b", "claimed", "false"), finished},
		calls.LeftFileStream:  {written("/a", "true", "true"), written("/renamed", "true", "true"), finished},
	})
	var files []string
	for _, event := range story.Events {
		if event.File != nil {
			files = append(files, fmt.Sprint(event.File.Path, " ", event.File.Kept))
		}
	}
	if !slices.Equal(files, []string{"/a true", "/b false", "/renamed true"}) || len(pieces) != 1 || story.LostBytes != int64(len("claimed")) {
		t.Errorf("got %q, %d pieces and %d bytes lost", files, len(pieces), story.LostBytes)
	}
}

func TestAHoneytokenFromABrowserGetsNobodyBanned(t *testing.T) {
	records := must(store.Open(filepath.Join(t.TempDir(), "incidents.db")))
	defer records.Close()
	writer := must(store.NewWriter(records, store.Quota{Incidents: 10, Bytes: 1 << 30}))
	open := &Open{Writer: writer, Reader: records, Room: 1 << 20}
	for id, isTools := range map[string]bool{"tool": true, "browser": false} {
		open.Add(incident.Attempt{ID: id, Outcome: incident.Decoy, Blockable: true}, "")
		open.Add(incident.Attempt{ID: id, Outcome: incident.Observed, Blockable: isTools}, "a honeytoken")
	}
	open.Flush(writer.Close)
	for _, each := range []evidence.Incident{must(records.Get("tool")), must(records.Get("browser"))} {
		if each.Severity != evidence.Interaction || each.Blockable != (each.ID == "tool") {
			t.Errorf("got %+v", each)
		}
	}
}
