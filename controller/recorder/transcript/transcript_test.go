package transcript

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/evidence"
)

// said makes pieces a second apart. Each text starts with its connection's name, and > or < for who speaks.
func said(texts ...string) (pieces []evidence.Piece) {
	for i, text := range texts {
		source := map[byte]evidence.Source{'>': evidence.FromClient, '<': evidence.FromDecoy}[text[1]]
		pieces = append(pieces, evidence.Piece{Name: text[:1], Source: source, Time: time.Unix(int64(i), 0), Data: []byte(text[2:])})
	}
	return pieces
}

func TestMessagesAreWholeAndDecoded(t *testing.T) {
	const get, chunked, sized = "GET / HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n", "HTTP/1.1 200 OK\r\nContent-Length: 16\r\n\r\n"
	const inner, post = "HTTP/1.1 404 x\r\n", "POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nid"
	for name, each := range map[string][2][]string{
		"chunks, across a turn":        {{"1>" + get, "1<" + chunked + "2\r\nui\r\n", "1>" + get, "1<3\r\nd=0\r\n0\r\n\r\n"}, {"0-0 " + get, "1-3 " + chunked + "uid=0", "2-2 " + get}},
		"a first line in a body":       {{"1<" + sized + inner + chunked + "10\r\n" + inner + "\r\n0\r\n\r\n"}, {"0-0 " + sized + inner, "0-0 " + chunked + inner}},
		"bodies that end in a letter":  {{"1>" + post + post, "1>" + get}, {"0-0 " + post, "0-0 " + post, "1-1 " + get}},
		"answers to HEAD":              {{"1<" + sized, "1<" + sized}, {"0-0 " + sized, "1-1 " + sized}},
		"two connections":              {{"1<" + sized + "12345678", "2<" + sized, "1<12345678"}, {"0-2 " + sized + "1234567812345678", "1-1 " + sized}},
		"a connection that is a shell": {{"1>" + get, "1<$ ", "1>id\n", "1<uid=0"}, {"0-0 " + get, "1-1 $ ", "2-2 id\n", "3-3 uid=0"}},
		"malformed chunks":             {{"1<" + chunked + "zz\r\nab"}, {"0-0 " + chunked + "zz\r\nab"}},
	} {
		var got []string
		for _, message := range Read(evidence.Incident{}, said(each[0]...)) {
			got = append(got, fmt.Sprintf("%d-%d %s", message.Began.Unix(), message.Ended.Unix(), message.Decode(99).Data))
		}
		if !slices.Equal(got, each[1]) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestAPackedBodyIsUnpackedUpToTheLimit(t *testing.T) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fmt.Fprint(writer, strings.Repeat("a", 1<<20))
	writer.Close()
	head := "HTTP/1.1 200 OK\r\ncontent-encoding: GZIP\r\n\r\n"
	if got := (Message{Head: []byte(head), Body: packed.Bytes()}).Decode(3); string(got.Data) != head+"aaa" || !got.Cut || got.Note != "decoded from gzip" {
		t.Errorf("got %+v", got)
	}
	if got := (Message{Head: []byte(head), Body: []byte("no")}).Decode(3); string(got.Data) != head+"no" || got.Note != "not decoded from gzip" {
		t.Errorf("got %+v", got)
	}
}

func FuzzNoByteIsLostOrRepeated(f *testing.F) {
	f.Add("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n", "a\r\n0\r\n\r\nGET / HTTP/1.0\nContent-Length: 0\n\n")
	f.Add("\x00\x00\x03\x01\x05\x00\x00\x00\x03\x82\x84\xbe", "\x00\x00\x01\x00\x09\x00\x00\x00\x03\x07")
	f.Fuzz(func(t *testing.T, first, second string) {
		pieces := said("1>"+first, "1<x", "1>"+second)
		var sent []byte
		for _, message := range Read(evidence.Incident{}, pieces) {
			if message.Decode(99); message.Kind == evidence.KindRequest {
				sent = slices.Concat(sent, message.Head, message.Body)
			}
		}
		if string(sent) != first+second {
			t.Errorf("got %q", sent)
		}
		pieces[0].Name, pieces[2].Name = evidence.InFrames, evidence.InFrames
		Read(evidence.Incident{}, pieces)
	})
}
