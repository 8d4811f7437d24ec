// Package h2 reads HTTP/2 that is joined in the middle, as a moved connection is.
package h2

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	// FrameHeaderBytes is the size of what every frame starts with.
	FrameHeaderBytes = 9
	// MaxFrameBytes is the most that is believed of a frame's length.
	MaxFrameBytes = 1 << 20
	// Unknown stands for a name or a value that was sent before the hand-off.
	Unknown = "?"
	// MaxTableBytes is the largest table of headers that is followed.
	MaxTableBytes = 64 << 10

	maxHeadBytes = 128 << 10
)

// JoinedDecoder starts with a table full of placeholders. Headers refer to that table from its
// newest entry back, so those sent from now on are known, and older ones show as "?".
func JoinedDecoder(tableBytes uint32, emit func(hpack.HeaderField)) *hpack.Decoder {
	const addWithNewName = "\x40\x01" + Unknown + "\x00"
	decoder := hpack.NewDecoder(tableBytes, func(hpack.HeaderField) {})
	decoder.SetMaxStringLength(MaxFrameBytes)
	_, _ = decoder.DecodeFull(bytes.Repeat([]byte(addWithNewName), int(tableBytes)/32))
	decoder.SetEmitFunc(emit)
	return decoder
}

// HeaderFrame is a HEADERS or a CONTINUATION frame.
type HeaderFrame interface{ HeaderBlockFragment() []byte }

// ParseFrame returns nil for a malformed one.
func ParseFrame(whole []byte) http2.Frame {
	framer := http2.NewFramer(io.Discard, bytes.NewReader(whole))
	framer.AllowIllegalReads = true
	frame, err := framer.ReadFrame()
	if err != nil {
		return nil
	}
	return frame
}

// IsPlausible is false in the middle of a frame, and where the bytes are not HTTP/2.
func IsPlausible(header http2.FrameHeader) bool {
	return header.Length <= MaxFrameBytes && header.Type <= http2.FramePriorityUpdate
}

// Heads writes one side's blocks of headers as if they were HTTP/1. The zero Heads reads responses.
type Heads struct {
	OfRequests bool

	decoder *hpack.Decoder
	// The block so far.
	pseudo map[string]string
	lines  []byte
}

// Add returns a head once its block has ended, or has turned out to be malformed.
func (h *Heads) Add(header http2.FrameHeader, frame HeaderFrame) (head []byte) {
	if h.decoder == nil {
		h.pseudo, h.decoder = map[string]string{}, JoinedDecoder(MaxTableBytes, h.take)
	}
	if _, err := h.decoder.Write(frame.HeaderBlockFragment()); err != nil {
		h.decoder = nil
	} else if header.Flags.Has(http2.FlagHeadersEndHeaders) {
		_ = h.decoder.Close()
	} else {
		return nil
	}
	line := "HTTP/2.0 " + h.field(":status")
	if h.OfRequests {
		line = h.field(":method") + " " + h.field(":path") + " HTTP/2.0"
	}
	head = fmt.Appendf(nil, "%s\r\n%s\r\n", line, h.lines)
	clear(h.pseudo)
	h.lines = nil
	return head
}

func (h *Heads) take(field hpack.HeaderField) {
	switch {
	case field.Name == ":method" || field.Name == ":path" || field.Name == ":status":
		h.pseudo[field.Name] = field.Value
	case len(h.lines) < maxHeadBytes:
		h.lines = fmt.Appendf(h.lines, "%s: %s\r\n", field.Name, field.Value)
	}
}

func (h *Heads) field(name string) string {
	if value, ok := h.pseudo[name]; ok {
		return value
	}
	return Unknown
}
