package transcript

import (
	"bytes"

	"golang.org/x/net/http2"

	"kipper/controller/common/evidence"
	"kipper/controller/common/h2"
)

// A few bytes can name a long header again and again.
const maxHeadBytesOfASide = 4 << 20

// cutFrames makes one message of each of HTTP/2's streams. Trailers go at the end of the head.
func cutFrames(s *stream, limit int) (messages []Message) {
	heads, byStream, room := h2.Heads{OfRequests: s.kind == evidence.KindRequest}, map[uint32]int{}, maxHeadBytesOfASide
	for at := 0; at+h2.FrameHeaderBytes <= len(s.data) && room > 0; {
		header, _ := http2.ReadFrameHeader(bytes.NewReader(s.data[at:]))
		end := at + h2.FrameHeaderBytes + int(header.Length)
		if !h2.IsPlausible(header) || end > len(s.data) {
			at = s.ends[s.pieceAt(at)]
			continue
		}
		var head, body []byte
		switch frame := h2.ParseFrame(s.data[at:end]).(type) {
		case *http2.DataFrame:
			body = frame.Data()
		case h2.HeaderFrame:
			head = heads.Add(header, frame)
		}
		index, isKnown := byStream[header.StreamID]
		if len(head)+len(body) > 0 && (isKnown || len(messages) < limit) {
			if !isKnown {
				index, byStream[header.StreamID] = len(messages), len(messages)
				messages = append(messages, Message{Kind: s.kind, Began: s.timeAt(at)})
			}
			message := &messages[index]
			message.Head, message.Body, message.Ended = append(message.Head, head...), append(message.Body, body...), s.timeAt(end-1)
			room -= len(head)
		}
		at = end
	}
	return messages
}
