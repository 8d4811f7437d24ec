package traffic

import (
	"bytes"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

const maxMethodBytes = 20

var knownMethod = regexp.MustCompile(`(GET|HEAD|POST|PUT|DELETE|OPTIONS|PATCH|TRACE|PROPFIND|MKCOL|COPY|MOVE|LOCK|REPORT|SEARCH)$`)

// heads follows HTTP/1. It looks for a head everywhere, in bodies too: it joins the stream at an
// unknown place, and a false length must not hide the next request. All else passes at once, since
// an attacker's messages are often malformed and need not be HTTP at all.
type heads struct {
	brief Brief
	// line is the unfinished line, or the end of a long one.
	line []byte
	// inHead lasts from a request line to an empty line. held counts its whole lines, while they
	// are well formed.
	inHead bool
	held   int
	// Places in the stream, and the Content-Length of the head that is being read.
	offset, bodyEnd, length int64
}

func (h *heads) read(data []byte) (held int, err error) {
	for part := range bytes.Lines(data) {
		h.offset += int64(len(part))
		h.line = append(h.line, part...)
		if part[len(part)-1] == '\n' {
			if err := h.takeLine(); err != nil {
				return 0, err
			}
			h.line = h.line[:0]
		}
	}
	if held, err = h.heldOfLine(); err != nil {
		return 0, err
	}
	h.line = h.line[max(0, len(h.line)-maxHeldHeadBytes):]
	// A client that has sent all of a body waits for the answer, whatever the body's end looks like.
	if held += h.held; h.offset == h.bodyEnd || held > maxHeldHeadBytes {
		return 0, nil
	}
	return held, nil
}

func splitHeader(line []byte) (name, value string, isHeader bool) {
	before, after, found := bytes.Cut(line, []byte(":"))
	if before = bytes.TrimSpace(before); !found || bytes.ContainsAny(before, " \t") {
		return "", "", false
	}
	return string(before), string(bytes.TrimSpace(after)), true
}

func (h *heads) takeLine() error {
	text := bytes.TrimRight(h.line, " \r\n")
	if bytes.HasSuffix(text, []byte("PRI * HTTP/2.0")) {
		return errors.New("the connection changed to HTTP/2")
	}
	isHeader := false
	if h.inHead {
		var name, value string
		if name, value, isHeader = splitHeader(text); isHeader {
			if err := h.brief.judge(name, value); err != nil {
				return err
			}
		}
		if strings.EqualFold(name, "content-length") {
			h.length, _ = strconv.ParseInt(value, 10, 63)
		}
	}
	switch version := len(text) - len(" HTTP/1.1"); {
	case len(text) == 0:
		if h.inHead && h.offset > h.bodyEnd {
			h.bodyEnd = h.offset + h.length
		}
		h.inHead, h.held = false, 0
	case isHeader && h.held > 0:
		h.held += len(h.line)
	case version >= 0 && bytes.HasPrefix(text[version:], []byte(" HTTP/1.")):
		// The last request's body may end on the same line.
		method := bytes.LastIndexByte(text[:version], ' ') - maxMethodBytes
		h.inHead, h.held, h.length = true, len(h.line)-max(0, method), 0
	default:
		h.held = 0
	}
	return nil
}

// heldOfLine judges a header as soon as its name is known, so that none of its value passes.
func (h *heads) heldOfLine() (int, error) {
	if !h.inHead {
		return openRequestLine(h.line), nil
	}
	name, _, isHeader := splitHeader(h.line)
	if isReferer(name) {
		return len(h.line), nil
	}
	if isHeader {
		if err := h.brief.judge(name, ""); err != nil {
			return 0, err
		}
	}
	if h.held > 0 {
		return len(h.line), nil
	}
	return openRequestLine(h.line), nil
}

// openRequestLine returns the length of the unfinished request line that text ends with, or 0.
func openRequestLine(text []byte) int {
	space := bytes.LastIndexByte(text, ' ')
	if last := text[space+1:]; space >= 0 && (bytes.HasPrefix([]byte("HTTP/1.1\r"), last) || bytes.HasPrefix([]byte("HTTP/1.0\r"), last)) {
		space = bytes.LastIndexByte(text[:space], ' ')
	}
	if space < 0 {
		return 0
	}
	method, target := knownMethod.Find(text[max(0, space-maxMethodBytes):space]), text[space+1:]
	if method == nil || !(bytes.HasPrefix(target, []byte("/")) || bytes.HasPrefix(target, []byte("http"))) {
		return 0
	}
	return len(method) + len(text) - space
}
