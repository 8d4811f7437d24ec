package traffic

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"kipper/controller/common/h2"
)

const (
	maxFramesInMemory = 256
	defaultTableBytes = 4096
	// This search is on the hand-off's path. It allows for some 300 earlier records.
	maxBytesTriedInMemory = 256 << 10
)

// judgeMemory looks at the requests that the server has read along with the trigger, and has not
// parsed yet. They never pass the relay.
func (b Brief) judgeMemory(memory []byte) error {
	if b.HTTP2 {
		return cmp.Or(b.judgeFrames(memory), b.judgeRecords(memory, b.judgeFrames))
	}
	return cmp.Or(b.judgePipelined(memory), b.judgeRecords(memory, b.judgeText))
}

// judgePipelined starts from the trigger, since other heads may be the server's own, to a back end.
func (b Brief) judgePipelined(memory []byte) error {
	for at := range places(memory, b.Line, maxCopies) {
		head, rest := readHead(memory[at:], len(b.Line))
		if head == nil {
			continue
		}
		rest = rest[min(bodyLength(head, rest), len(rest)):]
		// Memory does not say where a buffer's content ends, but a buffer starts as zeros.
		text, _, _ := bytes.Cut(rest[:min(len(rest), maxHeldHeadBytes)], []byte{0})
		if err := b.judgeText(text); err != nil {
			return err
		}
	}
	return nil
}

func (b Brief) judgeText(text []byte) error {
	_, err := (&heads{brief: b}).read(text)
	if _, marked := errors.AsType[markedHeader](err); !marked {
		return nil
	}
	return err
}

// judgeFrames finds each HEADERS frame that holds a whole block, by its type, flags and stream.
func (b Brief) judgeFrames(memory []byte) error {
	const lengthBytes = 3
	for _, flags := range []http2.Flags{0, http2.FlagHeadersEndStream, http2.FlagHeadersPriority, http2.FlagHeadersEndStream | http2.FlagHeadersPriority} {
		start := []byte{byte(http2.FrameHeaders), byte(flags | http2.FlagHeadersEndHeaders), 0}
		judged := 0
		for at := range places(memory, start, len(memory)) {
			whole := memory[max(0, at-lengthBytes):]
			header, err := http2.ReadFrameHeader(bytes.NewReader(whole))
			end := h2.FrameHeaderBytes + int(header.Length)
			if err != nil || !startsFrame(header) || header.Length == 0 || end > min(len(whole), maxHeldHeadBytes) {
				continue
			}
			if err := b.judgeBlock(whole[:end]); err != nil {
				return err
			}
			if judged++; judged == maxFramesInMemory {
				break
			}
		}
	}
	return nil
}

// judgeBlock passes over the server's own answers, and over what only looks like a frame.
func (b Brief) judgeBlock(whole []byte) (marked error) {
	frame, ok := h2.ParseFrame(whole).(h2.HeaderFrame)
	if !ok {
		return nil
	}
	isRequest := false
	decoder := h2.JoinedDecoder(defaultTableBytes, func(field hpack.HeaderField) {
		isRequest = isRequest || field.Name == ":scheme"
		marked = cmp.Or(marked, b.judge(field.Name, field.Value))
	})
	if _, err := decoder.Write(frame.HeaderBlockFragment()); err != nil || decoder.Close() != nil || !isRequest {
		return nil
	}
	return marked
}

func (b Brief) judgeRecords(memory []byte, judge func(plain []byte) error) error {
	return judge(b.readAhead(memory))
}

// readAhead opens the client's records that lie in memory, and returns their text in the order in which it was sent.
func (b Brief) readAhead(memory []byte) (plain []byte) {
	if b.Secrets == nil {
		return nil
	}
	client, _, err := newRecords(b.Secrets)
	if err != nil {
		// The first byte that comes through the relay then ends the decoy.
		return nil
	}
	byNumber := map[uint64][]byte{}
	for at := range places(memory, []byte{applicationData, 3, 3}, maxCopies) {
		if len(memory)-at < headerBytes {
			break
		}
		if end, plausible := recordEnd(memory[at:]); plausible && at+end <= len(memory) {
			trial := records{opener: client.opener, bytesTried: maxBytesTried - maxBytesTriedInMemory}
			if text, opened := trial.take(memory[at : at+end]); opened {
				byNumber[trial.number] = text
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		plain = append(plain, byNumber[number]...)
	}
	return plain
}
