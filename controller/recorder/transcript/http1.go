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

var emptyLine, version = regexp.MustCompile(`\n\r?\n`), []byte("HTTP/1.")

// A first line is looked for within this much.
const maxLineBytes = 32 << 10

// firstLineAt returns the length of the one that starts just there, or 0.
func (s *stream) firstLineAt(place int) int {
	line := s.data[place:min(len(s.data), place+maxLineBytes)]
	line = line[:bytes.IndexByte(line, '\n')+1]
	if bytes.Contains(line, version) {
		if found := firstLines[s.kind].FindIndex(line); found != nil && found[0] == 0 {
			return len(line)
		}
	}
	return 0
}

// starts lists the places that look like a first line. Each piece is searched alone, as the body before it may end in any letter.
func (s *stream) starts() (places []int) {
	at := 0
	for _, end := range s.ends {
		for line := range bytes.Lines(s.data[at:end]) {
			// The pattern is slow on a download, and the search is not.
			if bytes.Contains(line, version) {
				if found := firstLines[s.kind].FindIndex(line); found != nil {
					places = append(places, at+found[0])
				}
			}
			at += len(line)
		}
	}
	return places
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
	for at := 0; at < len(s.data) && len(messages) < limit; {
		firstLine := s.firstLineAt(at)
		next, body := after(starts, at+max(0, firstLine-1), len(s.data)), at
		if firstLine > 0 {
			body = next
			if found := emptyLine.FindIndex(s.data[at:next]); found != nil {
				body = at + found[1]
			}
		}
		end := after(s.turns, max(at, body-1), next)
		if length, isStated := chunks.statedLength(s.data[at:body], s.data[body:]); isStated && body+length <= len(s.data) {
			// Bytes may follow that are no HTTP, as on a connection that has become a shell.
			if body+length <= next || body+length == len(s.data) || s.firstLineAt(body+length) > 0 {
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
