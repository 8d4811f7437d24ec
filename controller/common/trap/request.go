package trap

import (
	"net/url"
	"path"
	"regexp"
	"strings"

	"kipper/patches"
)

// wellKnown has certificate challenges, and is never trapped.
const wellKnown = "/.well-known/"

// Header is one of a request's.
type Header struct{ Name, Value string }

// Request is what patterns see, as struct hp_request in hp.h. Its query is decoded.
type Request struct {
	Method, Path, RawPath, Query string
	Headers                      []Header
}

var (
	origin = regexp.MustCompile(`^(?i:https?)://[^/?]*`)
	escape = regexp.MustCompile(`%[[:xdigit:]]{2}|\+`)
)

// NewRequest reads a target as the servers do.
func NewRequest(method, target string, headers ...Header) Request {
	raw, query, _ := strings.Cut(origin.ReplaceAllString(target, ""), "?")
	request := Request{Method: method, Path: normalised(raw), Headers: headers}
	if len(raw) != len(request.Path) {
		request.RawPath = raw
	}
	// url.QueryUnescape would refuse all of it for one stray percent sign.
	request.Query = escape.ReplaceAllStringFunc(query, func(escaped string) string {
		decoded, _ := url.QueryUnescape(escaped)
		return decoded
	})
	return request
}

// normalised is empty for a path that a server refuses.
func normalised(raw string) string {
	decoded, err := url.PathUnescape(raw)
	if err != nil || !strings.HasPrefix(raw, "/") || strings.HasPrefix(path.Clean("."+decoded)+"/", "../") {
		return ""
	}
	clean := path.Clean(decoded)
	if strings.HasSuffix(decoded, "/") && clean != "/" {
		clean += "/"
	}
	return clean
}

// RequestOf reads a probe or a look-alike.
func RequestOf(probe patches.Probe) Request {
	lines := strings.Split(strings.TrimSpace(probe.Request), "\n")
	method, target, _ := strings.Cut(lines[0], " ")
	var headers []Header
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		headers = append(headers, Header{name, strings.TrimSpace(value)})
	}
	return NewRequest(method, target, headers...)
}
