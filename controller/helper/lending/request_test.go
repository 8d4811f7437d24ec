package lending

import (
	"strings"
	"testing"
)

func TestRequestsAreRebuilt(t *testing.T) {
	for _, each := range []struct {
		name, file    string
		headersAreOwn bool
		want          string
	}{
		{"HTTP/2", "GET /a b HTTP/2.0\nhost:x\nX-Own:1\n\n", true, "GET /a b HTTP/1.1\nhost: x\nX-Own: 1\n\n"},
		{"no host", "GET /\n\n", true, "GET / HTTP/1.0\n\n"},
		{"framing", "POST / HTTP/1.1\nHost:x\nTransfer-Encoding:chunked\nExpect:100-continue\nAccept-Encoding:gzip\n\nabc", true, "POST / HTTP/1.1\nHost: x\nContent-Length: 3\n\nabc"},
		{"an empty body", "POST / HTTP/1.1\nHost:x\nContent-Length:9\n\n", true, "POST / HTTP/1.1\nHost: x\nContent-Length: 0\n\n"},
		{"a proxy's secret", "GET / HTTP/1.1\nHost:x\nX-Origin-Key:secret\nRange:bytes=1-\n\n", false, "GET / HTTP/1.1\nHost: x\nRange: bytes=1-\n\n"},
		{"a secret joined to a probe", "GET / HTTP/1.1\nHost:x\nX-Origin-Key:() { :;}; id, secret\n\n", false, "GET / HTTP/1.1\nHost: x\nX-Origin-Key: () { :;}; id\n\n"},
	} {
		got, err := rebuildRequest([]byte(each.file), each.headersAreOwn)
		if want := strings.ReplaceAll(each.want, "\n", "\r\n"); err != nil || string(got.text) != want {
			t.Errorf("%s: got %q, %v", each.name, got.text, err)
		}
	}
}

func TestAMalformedFileIsNotReplayed(t *testing.T) {
	for _, file := range []string{"", "GET / HTTP/1.1\n", "GET\n\n"} {
		if _, err := rebuildRequest([]byte(file), true); err == nil {
			t.Errorf("%q was taken", file)
		}
	}
}
