package traffic

import (
	"bytes"
	"fmt"
	"io"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const (
	frameHeaderBytes = 9
	maxFrameBytes    = 1 << 20
	maxTableBytes    = 64 << 10
	unknownField     = "?"
)

// frames writes one side of HTTP/2 as if it were HTTP/1.
type frames struct {
	text    *messages
	unread  []byte
	decoder *hpack.Decoder
	// The header block so far.
	pseudo map[string]string
	lines  []byte
}

func newFrames(text *messages) *frames {
	f := &frames{text: text}
	f.forget()
	return f
}

// joinedDecoder starts with a table full of placeholders. Headers refer to that table from its
// newest entry back, so those sent from now on are known, and older ones show as "?".
func joinedDecoder(tableBytes uint32, emit func(hpack.HeaderField)) *hpack.Decoder {
	const addWithNewName = "\x40\x01" + unknownField + "\x00"
	decoder := hpack.NewDecoder(tableBytes, func(hpack.HeaderField) {})
	decoder.SetMaxStringLength(maxFrameBytes)
	_, _ = decoder.DecodeFull(bytes.Repeat([]byte(addWithNewName), int(tableBytes)/32))
	decoder.SetEmitFunc(emit)
	return decoder
}

// headerFrame is a HEADERS or a CONTINUATION frame.
type headerFrame interface{ HeaderBlockFragment() []byte }

// parseFrame returns nil for a malformed one.
func parseFrame(whole []byte) http2.Frame {
	framer := http2.NewFramer(io.Discard, bytes.NewReader(whole))
	framer.AllowIllegalReads = true
	frame, err := framer.ReadFrame()
	if err != nil {
		return nil
	}
	return frame
}

func (f *frames) forget() {
	f.pseudo, f.lines = map[string]string{}, nil
	f.decoder = joinedDecoder(maxTableBytes, func(field hpack.HeaderField) {
		switch field.Name {
		case ":method", ":path", ":status":
			f.pseudo[field.Name] = field.Value
		default:
			if len(f.lines) < maxDetailBytes {
				f.lines = fmt.Appendf(f.lines, "%s: %.2048s\r\n", field.Name, field.Value)
			}
		}
	})
}

func (f *frames) add(at time.Time, data []byte) {
	for f.unread = append(f.unread, data...); len(f.unread) >= frameHeaderBytes; {
		header, _ := http2.ReadFrameHeader(bytes.NewReader(f.unread))
		if header.Length > maxFrameBytes || header.Type > http2.FramePriorityUpdate {
			// The hand-off came in the middle of a frame, or this is not HTTP/2.
			f.text.add(at, f.unread)
			f.unread = nil
			return
		}
		end := frameHeaderBytes + int(header.Length)
		if len(f.unread) < end {
			return
		}
		f.take(at, header, f.unread[:end])
		f.unread = f.unread[end:]
	}
}

func (f *frames) take(at time.Time, header http2.FrameHeader, whole []byte) {
	switch frame := parseFrame(whole).(type) {
	case *http2.DataFrame:
		f.text.more(at, frame.Data())
	case headerFrame:
		if _, err := f.decoder.Write(frame.HeaderBlockFragment()); err != nil {
			f.endHeaders(at)
			f.forget()
		} else if header.Flags.Has(http2.FlagHeadersEndHeaders) {
			_ = f.decoder.Close()
			f.endHeaders(at)
		}
	}
}

func (f *frames) endHeaders(at time.Time) {
	field := func(name string) string {
		if value, ok := f.pseudo[name]; ok {
			return value
		}
		return unknownField
	}
	line := "HTTP/2.0 " + field(":status")
	if f.text.start == requestLine {
		line = field(":method") + " " + field(":path") + " HTTP/2.0"
	}
	f.text.begin(at, fmt.Appendf(nil, "%s\r\n%s\r\n", line, f.lines))
	clear(f.pseudo)
	f.lines = nil
}
