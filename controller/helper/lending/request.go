package lending

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Shellshock probe begins like this, whichever header it is in.
const shellFunction = "() {"

// wellKnownHeaders say what a client wants, and no proxy or module has a reason to put a secret into one.
var wellKnownHeaders = []string{
	"accept", "accept-charset", "accept-language", "content-encoding", "content-type", "depth", "destination", "host",
	"if-range", "origin", "overwrite", "proxy", "range", "referer", "request-range", "user-agent", "x-requested-with",
}

// connectionHeaders are about the real connection, or would have the decoy answer in a form that cannot be rebuilt.
var connectionHeaders = []string{
	"accept-encoding", "connection", "content-length", "expect", "http2-settings", "keep-alive", "proxy-connection",
	"te", "trailer", "transfer-encoding", "upgrade",
}

// request is a lent request as its decoy gets it.
type request struct {
	method, target string
	// text is all of it. headers and body are its parts.
	text, body []byte
	headers    [][2]string
}

// rebuildRequest takes a worker's file; see hp-lib/wire.proto. Unless the headers are the client's own,
// a proxy or a module may have added credentials, and only those that are known to be safe are kept.
func rebuildRequest(file []byte, headersAreOwn bool) (request, error) {
	head, body, isWhole := bytes.Cut(file, []byte("\n\n"))
	lines := strings.Split(string(head), "\n")
	method, target, hasTarget := strings.Cut(lines[0], " ")
	if !isWhole || !hasTarget {
		return request{}, errors.New("the worker's copy of the request is malformed")
	}
	if end := strings.LastIndex(target, " HTTP/"); end >= 0 {
		target = target[:end]
	}
	var headers []byte
	var lent [][2]string
	version, hasBody := "1.0", len(body) > 0
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ":")
		lower := strings.ToLower(name)
		hasBody = hasBody || lower == "content-length" || lower == "transfer-encoding"
		if name == "" || slices.Contains(connectionHeaders, lower) {
			continue
		}
		if lower == "host" {
			version = "1.1"
		}
		if value, isLent := lentValue(lower, value, headersAreOwn); isLent {
			headers, lent = fmt.Appendf(headers, "%s: %s\r\n", name, value), append(lent, [2]string{lower, value})
		}
	}
	if hasBody {
		headers = fmt.Appendf(headers, "Content-Length: %d\r\n", len(body))
	}
	return request{method, target, fmt.Appendf(nil, "%s %s HTTP/%s\r\n%s\r\n%s", method, target, version, headers, body), body, lent}, nil
}

// site is the host's name, without a port.
func (r request) site() string {
	for _, header := range r.headers {
		if header[0] == "host" {
			name, _, _ := strings.Cut(header[1], ":")
			return strings.ToLower(name)
		}
	}
	return ""
}

func lentValue(name, value string, headersAreOwn bool) (_ string, isLent bool) {
	if headersAreOwn || slices.Contains(wellKnownHeaders, name) {
		return value, true
	}
	// A server joins a proxy's header of the same name on with a comma.
	probe, _, _ := strings.Cut(value, ", ")
	return probe, strings.HasPrefix(probe, shellFunction)
}
