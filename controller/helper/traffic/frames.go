package traffic

import (
	"bytes"
	"time"

	"golang.org/x/net/http2"

	"kipper/controller/common/evidence"
	"kipper/controller/common/h2"
)

// frames writes one side of HTTP/2 as if it were HTTP/1.
type frames struct {
	text   *messages
	unread []byte
	heads  h2.Heads
	// opened has the streams that this side has sent headers on, up to maxRemembered.
	opened map[uint32]bool
}

func newFrames(text *messages) *frames {
	return &frames{text: text, heads: h2.Heads{OfRequests: text.kind == evidence.KindRequest}, opened: map[uint32]bool{}}
}

func (f *frames) add(at time.Time, data []byte) {
	for f.unread = append(f.unread, data...); len(f.unread) >= h2.FrameHeaderBytes; {
		header, _ := http2.ReadFrameHeader(bytes.NewReader(f.unread))
		if !h2.IsPlausible(header) {
			f.text.add(at, f.unread)
			f.unread = nil
			return
		}
		end := h2.FrameHeaderBytes + int(header.Length)
		if len(f.unread) < end {
			return
		}
		f.take(at, header, f.unread[:end])
		f.unread = f.unread[end:]
	}
}

func (f *frames) take(at time.Time, header http2.FrameHeader, whole []byte) {
	switch frame := h2.ParseFrame(whole).(type) {
	case *http2.DataFrame:
		f.text.more(at, frame.Data())
	case h2.HeaderFrame:
		if len(f.opened) < maxRemembered {
			f.opened[header.StreamID] = true
		}
		if head := f.heads.Add(header, frame); head != nil {
			f.text.begin(at, head)
		}
	}
}
