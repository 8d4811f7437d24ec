package lending

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"

	"kipper/controller/common/trap/bait"
	"kipper/controller/common/wire"
)

const (
	// This is HP_LOAN_MAX_BODY_BYTES.
	maxBodyBytes = 2 << 20
	// The rest is room for the headers, and for the framing of chunks.
	maxAnswerBytes = maxBodyBytes + 1<<20
)

// includeMarkup is what Varnish, a CDN or an nginx in front would fill in with a real file or page.
var includeMarkup = []string{"<esi:", "<!--esi", "<!--#"}

// answer is what a worker is given. It has no text of the decoy's but the body.
type answer struct {
	head *wire.Answer
	body []byte
	// isLast means that the decoy's connection is of no more use.
	isLast bool
}

// rebuildAnswer reads one answer from a decoy. Its error says why the client gets production's instead.
func rebuildAnswer(decoy io.Reader, method string, isProxied bool) (answer, error) {
	input := bufio.NewReader(io.LimitReader(decoy, maxAnswerBytes))
	response, err := http.ReadResponse(input, &http.Request{Method: method})
	if err != nil {
		return answer{}, fmt.Errorf("the decoy gave no answer: %w", err)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1))
	length := int64(len(body))
	if method == http.MethodHead && response.StatusCode != http.StatusNoContent {
		length = max(0, response.ContentLength)
	}
	switch {
	case !slices.Contains(bait.PlainStatuses, response.StatusCode):
		return answer{}, fmt.Errorf("the status %d is not one that is passed on", response.StatusCode)
	case length > maxBodyBytes:
		return answer{}, errors.New("the answer's body takes over 2 MiB")
	case err != nil:
		return answer{}, fmt.Errorf("the answer's body is not whole: %w", err)
	case isProxied && response.StatusCode >= http.StatusInternalServerError:
		return answer{}, errors.New("a proxy might take the server for failed")
	case isProxied && hasIncludes(body):
		return answer{}, errors.New("a proxy might act on the answer's markup")
	}
	head := &wire.Answer{Status: uint32(response.StatusCode), Length: uint32(length)}
	head.Type, head.Utf8 = typeOf(response.Header.Get("Content-Type"))
	if response.StatusCode == http.StatusPartialContent {
		setRange(head, response.Header.Get("Content-Range"))
	}
	return answer{head, body, response.Close || input.Buffered() > 0}, nil
}

func hasIncludes(body []byte) bool {
	lower := bytes.ToLower(body)
	return slices.ContainsFunc(includeMarkup, func(markup string) bool { return bytes.Contains(lower, []byte(markup)) })
}

func typeOf(header string) (_ wire.Answer_Type, isUTF8 bool) {
	name, parameters, _ := mime.ParseMediaType(header)
	isUTF8 = strings.EqualFold(parameters["charset"], "utf-8")
	switch {
	case name == "text/html":
		return wire.Answer_HTML, isUTF8
	case name == "application/json":
		return wire.Answer_JSON, isUTF8
	case name == "application/xml" || name == "text/xml":
		return wire.Answer_XML, isUTF8
	case strings.HasPrefix(name, "text/"):
		return wire.Answer_TEXT, isUTF8
	}
	return wire.Answer_BYTES, false
}

// setRange passes over a range that does not describe the body.
func setRange(head *wire.Answer, header string) {
	var first, last, total uint64
	_, err := fmt.Sscanf(header, "bytes %d-%d/%d", &first, &last, &total)
	if err == nil && first <= last && last < total && last-first+1 == uint64(head.Length) {
		head.RangeFirst, head.RangeLast, head.RangeTotal = first, last, total
	}
}
