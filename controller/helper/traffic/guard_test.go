package traffic

import (
	"bytes"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"kipper/controller/common/h2"

	"kipper/controller/common/calls"
	"kipper/controller/common/wire"
)

// pass returns what a guard lets through when the stream comes in pieces of that size.
func pass(client follower, stream []byte, size int) (passed []byte, last verdict) {
	guard := &Guard{client: client}
	for piece := range slices.Chunk(stream, size) {
		cleared, err := guard.Pass(piece)
		if err != nil {
			return passed, verdict{SomebodyElse: errors.Is(err, calls.ErrSomebodyElse), Why: err}
		}
		passed = append(passed, cleared...)
	}
	return passed, verdict{GoOn: true}
}

type verdict struct {
	GoOn, SomebodyElse bool
	Why                error
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func TestNoPartOfAMarkedRequestPassesHoweverItIsCut(t *testing.T) {
	const theirs = "GET /private HTTP/1.1\r\nHost: private\r\n"
	for _, before := range []string{
		"", "the rest of a body", "GET / HTTP/1.1\r\n\r\n", "POST / HTTP/1.1\r\nContent-Length: 3\r\n\r\na=b",
		"POST / HTTP/1.1\r\nContent-Length: 9999\r\n\r\nshort", "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n",
		"GET / HTTP/1.1\r\nUnfinished: head\r\n",
	} {
		for _, header := range []string{"COOKIE: private", "Via : private", "x-forwarded-for:private", "Referer: () { x, http://private/"} {
			stream := []byte(before + theirs + header + "\r\n\r\n")
			for size := 1; size <= len(stream); size++ {
				if passed, last := pass(Brief{}.follower(), stream, size); !last.SomebodyElse || bytes.Contains(passed, []byte("priv")) {
					t.Fatalf("%q in pieces of %d: %q passed, %+v", stream, size, passed, last)
				}
			}
		}
	}
	if passed, last := pass(Brief{}.follower(), []byte("st: a cut head\r\nCookie: private\r\n\r\n"), 1); !last.SomebodyElse || bytes.Contains(passed, []byte("p")) {
		t.Errorf("%q passed", passed)
	}
}

func TestAnAttackersOwnBytesPassAtOnce(t *testing.T) {
	for _, stream := range []string{
		"GET / HTTP/1.1\r\nNo colon\r\n\r\n", "GET /old\r\n", "uname -a", "cat -A /etc/passwd", string(noise(300_000)),
		"GET / HTTP/1.1\r\nReferer: () { :;}; id\r\nProxy: a:1\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 20\r\n\r\ncurl -X GET http://a",
		"POST / HTTP/1.1\r\nContent-Length: 15\r\n\r\nGET / HTTP/1.0\n",
		"POST / HTTP/1.1\r\nContent-Length: 12\r\n\r\ncookie: a=b\n",
		"GET /" + strings.Repeat("a", 2*maxHeldHeadBytes),
	} {
		for _, size := range []int{1 + len(stream)/100, len(stream)} {
			if passed, last := pass(Brief{}.follower(), []byte(stream), size); string(passed) != stream {
				t.Errorf("%.60q in pieces of %d: %d bytes passed, %+v", stream, size, len(passed), last)
			}
		}
	}
}

func TestBrowsersCanBeAllowedAndProxiesCannot(t *testing.T) {
	for header, goesOn := range map[string]bool{"Cookie": true, "Via": false} {
		if _, last := pass(Brief{Browsers: true}.follower(), []byte("GET / HTTP/1.1\r\n"+header+": a\r\n\r\n"), 7); last.GoOn != goesOn {
			t.Errorf("%s: got %+v", header, last)
		}
	}
}

// request writes its header block in two frames.
func request(encoder *hpack.Encoder, block *bytes.Buffer, header string) []byte {
	block.Reset()
	for _, field := range [][2]string{{":scheme", "https"}, {":path", "/page"}, {"user-agent", "tool"}, {header, "a"}} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	var frames bytes.Buffer
	framer, half := http2.NewFramer(&frames, nil), block.Len()/2
	_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 3, BlockFragment: block.Bytes()[:half]})
	_ = framer.WriteContinuation(3, true, block.Bytes()[half:])
	_ = framer.WriteData(3, true, []byte("body"))
	return frames.Bytes()
}

func TestHTTP2IsFollowedFromTheMiddleOfAFrame(t *testing.T) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	request(encoder, &block, "before-the-hand-off")
	own := slices.Concat(noise(5000), request(encoder, &block, "accept"))
	stream := slices.Concat(own, request(encoder, &block, "cookie"))
	for _, size := range []int{1, 2, 13, 5001} {
		passed, last := pass(Brief{HTTP2: true}.follower(), stream, size)
		if !last.SomebodyElse || len(passed) >= len(own)+h2.FrameHeaderBytes || (size == 1 && len(passed) < len(own)) {
			t.Errorf("in pieces of %d: %d bytes passed, of %d, %+v", size, len(passed), len(own), last)
		}
	}
}

func TestWhatCannotBeFollowedIsStopped(t *testing.T) {
	sent, secrets := talk(t, tls.VersionTLS13, tls.TLS_AES_128_GCM_SHA256)
	changed := bytes.Clone(sent[101])
	changed[headerBytes] ^= 1
	own := slices.Concat(sent[99][2:], sent[100])
	for name, each := range map[string]struct {
		brief       Brief
		own, beyond []byte
	}{
		"a changed record":    {Brief{Secrets: secrets}, own, changed},
		"no record":           {Brief{Secrets: secrets}, own, []byte("GET / HTTP/1.1")},
		"never a record":      {Brief{Secrets: secrets}, make([]byte, maxRecordBytes), make([]byte, 99)},
		"an unknown suite":    {Brief{Secrets: &wire.TrafficSecrets{Suite: "TLS_AES_128_CCM_SHA256"}}, nil, sent[100]},
		"a change to HTTP/2":  {Brief{}, []byte("PRI * HTTP/2.0\r"), []byte("\n\r\nSM\r\n\r\n")},
		"never a frame":       {Brief{HTTP2: true}, bytes.Repeat([]byte{0xff}, h2.MaxFrameBytes), bytes.Repeat([]byte{0xff}, 99)},
		"a block that is cut": {Brief{HTTP2: true}, nil, []byte("\x00\x00\x02\x01\x04\x00\x00\x00\x01\x00\x7f")},
	} {
		passed, last := pass(each.brief.follower(), slices.Concat(each.own, each.beyond), 1)
		if over := len(passed) - len(each.own); last.GoOn || last.SomebodyElse || over < 0 || over >= h2.FrameHeaderBytes {
			t.Errorf("%s: %d bytes passed, of %d, %+v", name, len(passed), len(each.own), last)
		}
	}
}

func TestOnlyTheClientsRequestsCountInMemory(t *testing.T) {
	const line, toBackEnd = "GET /x HTTP/1.1", "GET /app HTTP/1.1\r\nX-Forwarded-For: a\r\n\r\n"
	for memory, marked := range map[string]bool{
		line + "\r\n\r\n" + toBackEnd:                                 true,
		line + "\r\nContent-Length: 2\r\n\r\n\x00\x00" + toBackEnd:    true,
		toBackEnd + line + "\r\n\r\n\x00" + toBackEnd:                 false,
		line + "\r\n\r\nstale\r\nX-Forwarded-For: a\r\n\r\n\x00":      false,
		line + "\r\nContent-Length: 99999999999999999999\r\n\r\n\x00": false,
	} {
		if err := (Brief{Line: []byte(line)}).judgeMemory([]byte(memory)); (err != nil) != marked {
			t.Errorf("%q: got %v", memory, err)
		}
	}
}

func FuzzGuard(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\nContent-Length: 1\r\n\r\nxGET /"), uint8(0))
	f.Add([]byte("\x00\x00\x03\x01\x05\x00\x00\x00\x03\x82\x87\xbe\x00\x00\x01\x00\x09\x00\x00\x00\x03\x07"), uint8(1))
	f.Add([]byte("\x17\x03\x03\x00\x01x\x17\x03\x03\x00\x00"), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, kind uint8) {
		brief := Brief{Line: data[:min(len(data), 5)], HTTP2: kind&1 != 0}
		if kind&2 != 0 {
			brief.Secrets = &wire.TrafficSecrets{Version: tls.VersionTLS12, Suite: "TLS_RSA_WITH_AES_128_GCM_SHA256", Master: []byte("x")}
		}
		_ = brief.judgeMemory(data)
		// Not through a Guard, which would hide a panic.
		client := brief.follower()
		for piece := range slices.Chunk(data, 1+int(kind>>2)) {
			held, err := client.read(piece)
			if err != nil {
				return
			} else if held < 0 || held > len(data) {
				t.Errorf("it holds %d bytes", held)
			}
		}
	})
}
