package transcript

import (
	"bytes"
	"regexp"
	"sort"
	"strconv"
	"strings"

	"kipper/controller/common/evidence"
)

var firstLines = map[evidence.Kind]*regexp.Regexp{evidence.KindRequest: evidence.RequestLine, evidence.KindResponse: evidence.StatusLine}

var emptyLine = regexp.MustCompile(`\n\r?\n`)

// starts lists the places that look like a message's first line, and then the stream's end.
func (s *stream) starts() (places []int) {
	at := 0
	for line := range bytes.Lines(s.data) {
		// The pattern is slow on a download, and the search is not.
		if bytes.Contains(line, []byte("HTTP/1.")) {
			if found := firstLines[s.kind].FindIndex(line); found != nil {
				places = append(places, at+found[0])
			}
		}
		at += len(line)
	}
	return append(places, len(s.data))
}

// after returns the first of the sorted places that lies beyond one, or else the limit.
func after(places []int, place, limit int) int {
	if at := sort.SearchInts(places, place+1); at < len(places) {
		return min(places[at], limit)
	}
	return limit
}

// cutLines believes a message's own length only if the next message starts there. An attacker's messages
// are often malformed, so any other ends at the next first line, or where the other side speaks.
func cutLines(s *stream, limit int) (messages []Message) {
	starts, chunks := s.starts(), chunkWalk{steps: len(s.data)}
	isStart := func(place int) bool { return after(starts, place-1, len(s.data)) == place }
	for at := 0; at < len(s.data) && len(messages) < limit; {
		next, body := after(starts, at, len(s.data)), at
		if isStart(at) {
			body = next
			if found := emptyLine.FindIndex(s.data[at:next]); found != nil {
				body = at + found[1]
			}
		}
		end := after(s.turns, max(at, body-1), next)
		if length, isStated := chunks.statedLength(s.data[at:body], s.data[body:]); isStated && body+length <= len(s.data) {
			// Bytes may follow that are no HTTP, as on a connection that has become a shell.
			if isStart(body+length) || body+length <= next {
				end = body + length
			}
		} else if isStated {
			end = next
		}
		messages = append(messages, Message{s.kind, s.timeAt(at), s.timeAt(end - 1), s.data[at:body], s.data[body:end]})
		at = end
	}
	return messages
}

// chunkWalk has the steps that are left for a whole stream, so that false heads cannot make it read one twice over.
type chunkWalk struct{ steps int }

// statedLength is beyond rest for a body that is unfinished.
func (c *chunkWalk) statedLength(head, rest []byte) (length int, isStated bool) {
	if !isChunked(head) {
		stated, err := strconv.ParseUint(header(head, "content-length"), 10, 31)
		return int(stated), err == nil
	}
	for c.steps > 0 && length < len(rest) {
		line, _, _ := bytes.Cut(rest[length:], []byte("\n"))
		digits, _, _ := strings.Cut(string(line), ";")
		size, err := strconv.ParseUint(strings.TrimSpace(digits), 16, 31)
		if c.steps -= len(line) + 1; err != nil {
			break
		}
		if length += len(line) + 1 + int(size) + len("\r\n"); size == 0 {
			return length, true
		}
	}
	return len(rest) + 1, true
}

func isChunked(head []byte) bool {
	return strings.HasSuffix(header(head, "transfer-encoding"), "chunked")
}
