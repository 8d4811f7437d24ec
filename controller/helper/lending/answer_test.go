package lending

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"kipper/controller/common/trap/bait"
	"kipper/controller/common/wire"
)

func said(head, body string) string {
	return "HTTP/1.1 " + strings.ReplaceAll(head, "\n", "\r\n") + "\r\n\r\n" + body
}

var rebuilt = []struct {
	name, said string
	head       *wire.Answer
	body       string
	isLast     bool
}{
	{"a page", said("200 OK\nContent-Type: text/HTML; charset=UTF-8\nContent-Length: 2", "hi"), &wire.Answer{Status: 200, Length: 2, Type: wire.Answer_HTML, Utf8: true}, "hi", false},
	{"chunks", said("404 X\nContent-Type: application/json\nTransfer-Encoding: chunked", "1\r\n{\r\n1\r\n}\r\n0\r\nSet-Cookie: a=b\r\n\r\n"), &wire.Answer{Status: 404, Length: 2, Type: wire.Answer_JSON}, "{}", false},
	{"an end by closing", said("200 OK\nContent-Type: text/xml", "<a/>"), &wire.Answer{Status: 200, Length: 4, Type: wire.Answer_XML}, "<a/>", true},
	{"script", said("200 OK\nContent-Type: application/javascript\nContent-Length: 1", "1"), &wire.Answer{Status: 200, Length: 1, Type: wire.Answer_BYTES}, "1", false},
	{"script as text", said("200 OK\nContent-Type: text/javascript\nContent-Length: 1", "1"), &wire.Answer{Status: 200, Length: 1, Type: wire.Answer_TEXT}, "1", false},
	{"an image that can hold script", said("200 OK\nContent-Type: image/svg+xml\nContent-Length: 0", ""), &wire.Answer{Status: 200, Type: wire.Answer_BYTES}, "", false},
	{"a second answer", said("200 OK\nContent-Length: 1", "1"+said("200 OK", "2")), &wire.Answer{Status: 200, Length: 1, Type: wire.Answer_BYTES}, "1", true},
	{"a body where none may be", said("204 OK\nContent-Length: 1", "1"), &wire.Answer{Status: 204, Type: wire.Answer_BYTES}, "", true},
	{"a range", said("206 OK\nContent-Range: bytes 1-2/9\nContent-Length: 2", "ab"), &wire.Answer{Status: 206, Length: 2, Type: wire.Answer_BYTES, RangeFirst: 1, RangeLast: 2, RangeTotal: 9}, "ab", false},
	{"a false range", said("206 OK\nContent-Range: bytes 1-7/9\nContent-Length: 2", "ab"), &wire.Answer{Status: 206, Length: 2, Type: wire.Answer_BYTES}, "ab", false},
}

var withheld = []struct {
	said, why   string
	onlyProxied bool
}{
	{"", "gave no answer", false},
	{"hello\r\n\r\n", "gave no answer", false},
	{said("200 OK\nContent-Length: 1\nContent-Length: 2", "ab"), "gave no answer", false},
	{said("200 OK\nContent-Length: 9", "ab"), "not whole", false},
	{said("200 OK\nTransfer-Encoding: chunked", "zz\r\n"), "not whole", false},
	{said("302 Found\nLocation: //example.org", ""), "status 302", false},
	{said("401 No\nWWW-Authenticate: Basic", ""), "status 401", false},
	{said("101 Switching", ""), "status 101", false},
	{said("421 Misdirected", ""), "status 421", false},
	{said("503 Down", ""), "take the server for failed", true},
	{said("200 OK", `<ESI:include src="/secret"/>`), "markup", true},
	{said("200 OK", `<!--#include virtual="/secret" -->`), "markup", true},
}

func TestAnswersAreRebuilt(t *testing.T) {
	for _, each := range rebuilt {
		got, err := rebuildAnswer(strings.NewReader(each.said), http.MethodGet, true)
		if err != nil || !proto.Equal(got.head, each.head) || string(got.body) != each.body || got.isLast != each.isLast {
			t.Errorf("%s: got %+v, %v", each.name, got, err)
		}
	}
}

func TestAnswersAreWithheld(t *testing.T) {
	for _, each := range withheld {
		if _, err := rebuildAnswer(strings.NewReader(each.said), http.MethodGet, true); err == nil || !strings.Contains(err.Error(), each.why) {
			t.Errorf("%q: got %v", each.said, err)
		}
		if _, err := rebuildAnswer(strings.NewReader(each.said), http.MethodGet, false); (err == nil) != each.onlyProxied {
			t.Errorf("%q, without a proxy: got %v", each.said, err)
		}
	}
}

func TestAHeadRequestKeepsItsLength(t *testing.T) {
	got, err := rebuildAnswer(strings.NewReader(said("200 OK\nContent-Length: 7", "")), http.MethodHead, false)
	if err != nil || got.head.Length != 7 || len(got.body) != 0 {
		t.Errorf("got %+v, %v", got, err)
	}
}

// endless repeats its text, and counts what is read.
type endless struct {
	text string
	read int
}

func (e *endless) Read(buffer []byte) (int, error) {
	for i := range buffer {
		buffer[i] = e.text[(e.read+i)%len(e.text)]
	}
	e.read += len(buffer)
	return len(buffer), nil
}

func TestNoAnswerIsReadWithoutEnd(t *testing.T) {
	chunked := said("200 OK\nTransfer-Encoding: chunked", "")
	for start, repeated := range map[string]string{
		said("200 OK", ""): "a", chunked: "1\r\na\r\n", "HTTP/1.1 200 OK\r\n": "A: b\r\n", "HTTP/1.1 200 ": "a", chunked + "0\r\n": "A: b\r\n",
	} {
		rest := &endless{text: repeated}
		if _, err := rebuildAnswer(io.MultiReader(strings.NewReader(start), rest), http.MethodGet, false); err == nil || rest.read > maxAnswerBytes {
			t.Errorf("%q and then %q: read %d bytes, and got %v", start, repeated, rest.read, err)
		}
	}
}

func FuzzRebuildAnswer(f *testing.F) {
	for _, each := range rebuilt {
		f.Add([]byte(each.said), false, true)
	}
	for _, each := range withheld {
		f.Add([]byte(each.said), true, each.onlyProxied)
	}
	f.Fuzz(func(t *testing.T, text []byte, isHead, isProxied bool) {
		method := map[bool]string{false: http.MethodGet, true: http.MethodHead}[isHead]
		got, err := rebuildAnswer(bytes.NewReader(text), method, isProxied)
		if err != nil {
			return
		}
		head := got.head
		_, isKnownType := wire.Answer_Type_name[int32(head.Type)]
		for rule, holds := range map[string]bool{
			"the status is allowed":      slices.Contains(bait.PlainStatuses, int(head.Status)) && (!isProxied || head.Status < 500),
			"the type is known":          isKnownType,
			"the length is bounded":      head.Length <= maxBodyBytes && (head.Status != http.StatusNoContent || head.Length == 0),
			"the length is the body's":   (isHead && len(got.body) == 0) || (!isHead && len(got.body) == int(head.Length)),
			"the range is the body's":    head.RangeTotal == 0 || (head.RangeLast < head.RangeTotal && head.RangeLast-head.RangeFirst+1 == uint64(head.Length)),
			"no proxy is given includes": !isProxied || !bytes.Contains(bytes.ToLower(got.body), []byte("<esi:")),
		} {
			if !holds {
				t.Errorf("not so: %s, in %v", rule, head)
			}
		}
	})
}
