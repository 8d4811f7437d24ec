// Package bundle exports incidents with all their evidence, as an archive that needs no Kipper.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/recorder/anonymize"
	"kipper/controller/recorder/display"
	"kipper/controller/recorder/store"
)

const formatVersion = 1

//go:embed README.txt
var readme []byte

// Manifest says what a bundle holds.
type Manifest struct {
	Format     int       `json:"format"`
	Exported   time.Time `json:"exported"`
	Node       string    `json:"node,omitempty"`
	Anonymized string    `json:"anonymized,omitempty"`
	Incidents  []string  `json:"incidents"`
}

type writer struct {
	archive *tar.Writer
	time    time.Time
	mapper  *anonymize.Mapper
	sums    []byte
	err     error
}

// Write writes the manifest's incidents as a gzipped tar archive. A nil mapper leaves addresses as they are.
func Write(output io.Writer, store *store.Store, manifest Manifest, mapper *anonymize.Mapper) error {
	manifest.Format, manifest.Exported = formatVersion, time.Now().UTC().Truncate(time.Second)
	if mapper != nil {
		manifest.Node = ""
	}
	compressed := gzip.NewWriter(output)
	w := &writer{archive: tar.NewWriter(compressed), time: manifest.Exported, mapper: mapper}
	w.add("README.txt", readme)
	w.addJSON("manifest.json", manifest)
	for _, id := range manifest.Incidents {
		story, err := store.Story(id)
		if err != nil {
			return err
		}
		pieces, err := store.Pieces(id, evidence.FromClient, evidence.FromDecoy, evidence.Packet, evidence.Content)
		if err != nil {
			return err
		}
		w.addIncident(story, pieces)
		if w.err != nil {
			return w.err
		}
	}
	w.add("SHA256SUMS", w.sums)
	return errors.Join(w.err, w.archive.Close(), compressed.Close())
}

func (w *writer) add(name string, content []byte) {
	if w.err == nil {
		w.err = w.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(content)), ModTime: w.time})
	}
	if w.err == nil {
		_, w.err = w.archive.Write(content)
	}
	w.sums = fmt.Appendf(w.sums, "%x  %s\n", sha256.Sum256(content), name)
}

func (w *writer) addJSON(name string, value any) {
	text, err := json.MarshalIndent(value, "", "  ")
	w.err = errors.Join(w.err, err)
	w.add(name, append(text, '\n'))
}

func (w *writer) addIncident(story store.Story, pieces []evidence.Piece) {
	var conversation []evidence.Piece
	var frames []frame
	packets := rewriter{w.mapper, map[[2]netip.AddrPort][]shift{}}
	for _, piece := range pieces {
		switch {
		case piece.Source == evidence.Content && w.mapper == nil:
			w.add(story.ID+"/files/"+piece.Name, piece.Data)
		case piece.Source == evidence.Packet && w.mapper == nil:
			frames = append(frames, frame{piece.Time, decoyLink, piece.Data})
		case piece.Source == evidence.Packet:
			frames = append(frames, frame{piece.Time, decoyLink, packets.rewrite(piece.Data)})
		case piece.Source != evidence.Content:
			conversation = append(conversation, piece)
		}
	}
	if w.mapper != nil {
		story, conversation = w.anonymized(story, conversation)
	}

	var timeline bytes.Buffer
	display.Tell(&timeline, story)
	w.addJSON(story.ID+"/incident.json", story)
	w.add(story.ID+"/timeline.txt", timeline.Bytes())
	frames = append(frames, conversationFrames(story.Incident, conversation)...)
	if len(frames) == 0 {
		return
	}
	sent := map[evidence.Source][]byte{}
	for _, piece := range conversation {
		sent[piece.Source] = append(sent[piece.Source], piece.Data...)
	}
	w.add(story.ID+"/client.bin", sent[evidence.FromClient])
	w.add(story.ID+"/decoy.bin", sent[evidence.FromDecoy])
	w.add(story.ID+"/capture.pcapng", pcapng(frames))
}

func (w *writer) anonymized(story store.Story, conversation []evidence.Piece) (store.Story, []evidence.Piece) {
	story.Incident = evidence.RewriteIncident(story.Incident, w.mapper.Text)
	for i, event := range story.Events {
		story.Events[i] = event.Rewrite(w.mapper.Text)
	}
	// An address can lie across two pieces.
	turns := display.Turns(conversation, func(_, _ evidence.Piece) bool { return true })
	// HTTP/2 compresses its headers, where no address can be found. Each frame starts with a zero.
	if story.IsHTTP2() || slices.ContainsFunc(turns, func(turn evidence.Piece) bool { return bytes.HasPrefix(turn.Data, []byte{0}) }) {
		story.Missing = append(story.Missing, "the conversation's bytes: they are not text, and cannot be anonymised")
		return story, nil
	}
	for i := range turns {
		turns[i].Data = w.mapper.Payload(turns[i].Data)
	}
	return story, turns
}
