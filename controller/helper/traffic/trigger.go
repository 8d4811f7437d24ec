package traffic

import (
	"bytes"
	"iter"
	"os"
	"regexp"
	"slices"
	"strconv"

	"kipper/controller/common/images"

	"golang.org/x/sys/unix"
)

const (
	maxCopies    = 64
	maxHeadBytes = 32 << 10
	maxBodyBytes = 16 << 10
)

var (
	firstLine     = regexp.MustCompile(`^[A-Z-]{3,20} .+ HTTP/1\.[01]\r?$`)
	headerLine    = regexp.MustCompile(`^(?:[^\x00-\x20:]+[ \t]*:|[ \t])[^\x00]*$`)
	contentLength = regexp.MustCompile(`(?i)\ncontent-length:[ \t]*(\d+)`)
	chunked       = regexp.MustCompile(`(?i)\ntransfer-encoding:`)
)

// withPages maps the decoy's memory while use runs.
func withPages(memory *os.File, use func(pages []byte) error) error {
	defer memory.Close()
	var mapped images.Mapped
	defer mapped.Close()
	pages, err := mapped.Add(memory, unix.PROT_READ)
	if err != nil {
		return err
	}
	return use(pages)
}

// places yields where text lies in memory, up to limit times.
func places(memory, text []byte, limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for from := 0; limit > 0 && len(text) > 0; limit-- {
			at := bytes.Index(memory[from:], text)
			if at < 0 || !yield(from+at) {
				return
			}
			from += at + len(text)
		}
	}
}

// recoverSent finds all that the server had read from the trigger on. Production therefore copies no
// request, and a browser's cookies never reach the controller. Without hasHeaders, only the trigger's line is known.
func (b Brief) recoverSent(memory []byte) (sent []byte, hasHeaders bool) {
	var sealed []byte
	if !b.HTTP2 {
		sent, sealed = recoverRequest(memory, b.Line), b.readAhead(memory)
	}
	at := bytes.Index(sealed, b.Line)
	if at >= 0 && bytes.HasPrefix(sealed[at:], sent) {
		return sealed[at:], true
	}
	if hasHeaders = sent != nil; !hasHeaders {
		sent = slices.Concat(b.Line, []byte("\r\n\r\n"))
	}
	// A server that opens records where they lie leaves only the later ones sealed.
	if at < 0 && startsRequest(sealed) {
		sent = append(sent, sealed...)
	}
	return sent, hasHeaders
}

// recoverRequest finds the triggering request in the connection's buffers by its first line, with those that
// were sent right behind it.
func recoverRequest(memory, line []byte) (best []byte) {
	var longestWhole []byte
	bestBody := -1
	for at := range places(memory, line, maxCopies) {
		head, rest := readHead(memory[at:], len(line))
		if head == nil {
			continue
		}
		body, whole := readBody(head, rest)
		if whole {
			if sent := slices.Concat(head, body, pipelined(rest[len(body):])); len(sent) > len(longestWhole) {
				longestWhole = sent
			}
		} else if bestBody < 0 || len(body) < bestBody {
			// What lies behind a part of a body is stale, so the shortest is the one to trust.
			best, bestBody = slices.Concat(head, body), len(body)
		}
	}
	if longestWhole != nil {
		return longestWhole
	}
	return best
}

func startsRequest(data []byte) bool {
	line, _, _ := bytes.Cut(data[:min(len(data), maxHeadBytes)], []byte("\n"))
	return firstLine.Match(line)
}

// pipelined returns the requests that rest starts with. The last may be unfinished.
func pipelined(rest []byte) []byte {
	text := leadingText(rest[:min(len(rest), maxHeldHeadBytes)])
	end := 0
	for startsRequest(bytes.TrimLeft(text[end:], "\r\n")) {
		end = len(text) - len(bytes.TrimLeft(text[end:], "\r\n"))
		head, after := readHead(text[end:], 0)
		if head == nil {
			return text
		}
		end += len(head) + min(bodyLength(head, after), len(after))
	}
	return text[:end]
}

// leadingText ends at the first byte that is no text. Memory does not say where a buffer's content ends.
func leadingText(data []byte) []byte {
	if end := slices.IndexFunc(data, func(b byte) bool { return b < '\a' || (b > '\r' && b < '\x1b') }); end >= 0 {
		return data[:end]
	}
	return data
}

// readHead returns nothing unless data starts with a first line, headers and an empty line.
func readHead(data []byte, known int) (head, rest []byte) {
	read := 0
	for line := range bytes.Lines(data[:min(len(data), maxHeadBytes)]) {
		first := read == 0
		read += len(line)
		// nginx ends each name and value where it lies, over the colon and the carriage return.
		if bytes.HasSuffix(line, []byte("\x00\n")) {
			line = bytes.Replace(append(bytes.Clone(line[:len(line)-2]), "\r\n"...), []byte{0}, []byte(":"), 1)
		}
		head = append(head, line...)
		switch {
		case first && len(line) >= known && !bytes.Contains(line[known:], []byte{0}):
		case !first && (string(line) == "\r\n" || string(line) == "\n"):
			return head, data[read:]
		case first || !headerLine.Match(line):
			return nil, nil
		}
	}
	return nil, nil
}

// bodyLength is over maxBodyBytes for chunks whose end is not found within that many.
func bodyLength(head, rest []byte) (length int) {
	if match := contentLength.FindSubmatch(head); match != nil {
		length, _ = strconv.Atoi(string(match[1]))
	}
	if chunked.Match(head) {
		length = maxBodyBytes + 1
		if at := bytes.Index(rest[:min(len(rest), maxBodyBytes)], []byte(lastChunk)); at >= 0 {
			length = at + len(lastChunk)
		}
	}
	return length
}

// readBody takes as much of the body as is text.
func readBody(head, rest []byte) (body []byte, whole bool) {
	length := bodyLength(head, rest)
	body = leadingText(rest[:min(length, len(rest), maxBodyBytes)])
	return body, len(body) == length
}
