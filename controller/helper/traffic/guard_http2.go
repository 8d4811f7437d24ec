package traffic

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"kipper/controller/common/h2"
)

const maxStream = 1 << 24

// blocks follows HTTP/2, and holds each header block until it is whole. The hand-off can come in the
// middle of a frame, so bytes that start no frame are passed over, up to the size of one.
type blocks struct {
	unread []byte
	// payloadLeft is the rest of a frame that has no headers, and strays what was part of no frame.
	payloadLeft, strays int

	decoder *hpack.Decoder
	// held counts the whole frames of an unfinished block, and marked is its first marked header.
	held   int
	marked error
}

func newBlocks(brief Brief) *blocks {
	b := &blocks{}
	// Headers that repeat one from before the hand-off cannot be read. libhp has judged those.
	b.decoder = h2.JoinedDecoder(h2.MaxTableBytes, func(field hpack.HeaderField) {
		b.marked = cmp.Or(b.marked, brief.judge(field.Name, field.Value))
	})
	return b
}

// startsFrame is strict, so that a body's bytes are seldom taken for a frame's header.
func startsFrame(header http2.FrameHeader) bool {
	ofStream, size := header.StreamID%2 == 1 && header.StreamID < maxStream, header.Length
	flagsAmong := func(known http2.Flags) bool { return header.Flags&^known == 0 }
	switch header.Type {
	case http2.FrameData:
		return ofStream && size <= h2.MaxFrameBytes && (size > 0 || header.Flags != 0) && flagsAmong(http2.FlagDataEndStream|http2.FlagDataPadded)
	case http2.FrameHeaders, http2.FrameContinuation:
		return ofStream && size <= h2.MaxFrameBytes &&
			flagsAmong(http2.FlagHeadersEndStream|http2.FlagHeadersEndHeaders|http2.FlagHeadersPadded|http2.FlagHeadersPriority)
	case http2.FrameWindowUpdate, http2.FrameRSTStream:
		return (ofStream || header.StreamID == 0) && size == 4 && header.Flags == 0
	case http2.FramePriority:
		return ofStream && size == 5 && header.Flags == 0
	case http2.FrameSettings, http2.FramePing, http2.FrameGoAway, http2.FramePriorityUpdate:
		return header.StreamID == 0 && size < 256 && flagsAmong(http2.FlagSettingsAck)
	}
	return false
}

func (b *blocks) read(data []byte) (held int, err error) {
	b.unread = append(b.unread, data...)
	for {
		passed := min(b.payloadLeft, len(b.unread))
		b.unread, b.payloadLeft = b.unread[passed:], b.payloadLeft-passed
		if len(b.unread) < h2.FrameHeaderBytes {
			break
		}
		header, _ := http2.ReadFrameHeader(bytes.NewReader(b.unread))
		end := h2.FrameHeaderBytes + int(header.Length)
		switch isFrame := startsFrame(header); {
		case b.held > 0 && (!isFrame || header.Type != http2.FrameContinuation):
			return 0, errors.New("an HTTP/2 header block breaks off")
		case !isFrame && b.strays == h2.MaxFrameBytes:
			return 0, errors.New("they are not HTTP/2 frames")
		case !isFrame:
			b.unread, b.strays = b.unread[1:], b.strays+1
		case header.Type != http2.FrameHeaders && header.Type != http2.FrameContinuation:
			b.payloadLeft = end
		case b.held+end > maxHeldHeadBytes:
			return 0, fmt.Errorf("an HTTP/2 header block has over %d bytes", maxHeldHeadBytes)
		case len(b.unread) < end:
			return b.held + len(b.unread), nil
		default:
			if err := b.take(header, b.unread[:end]); err != nil {
				return 0, err
			}
			b.unread = b.unread[end:]
		}
	}
	if b.held == 0 {
		// A frame's header tells nothing, and these bytes may be the end of a body.
		return 0, nil
	}
	return b.held + len(b.unread), nil
}

func (b *blocks) take(header http2.FrameHeader, whole []byte) error {
	frame, ok := h2.ParseFrame(whole).(h2.HeaderFrame)
	if !ok {
		return errors.New("an HTTP/2 frame of headers is malformed")
	}
	_, err := b.decoder.Write(frame.HeaderBlockFragment())
	b.held += len(whole)
	if err == nil && header.Flags.Has(http2.FlagHeadersEndHeaders) {
		b.held, err = 0, b.decoder.Close()
	}
	return cmp.Or(b.marked, err)
}
