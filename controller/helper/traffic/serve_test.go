package traffic

import (
	"bytes"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/wire"
)

// recording keeps each write apart.
type recording struct {
	net.Conn
	writes [][]byte
}

func (r *recording) Write(data []byte) (int, error) {
	r.writes = append(r.writes, bytes.Clone(data))
	return r.Conn.Write(data)
}

// talk has Go's TLS send 300 numbered records, and returns them with the connection's secrets.
func talk(t *testing.T, version, suite uint16) ([][]byte, *wire.TrafficSecrets) {
	holder := httptest.NewUnstartedServer(nil)
	holder.StartTLS()
	holder.Close()
	var log bytes.Buffer
	settings := &tls.Config{
		Certificates: holder.TLS.Certificates, InsecureSkipVerify: true, MaxVersion: version, CipherSuites: []uint16{suite}, SessionTicketsDisabled: true,
	}
	near, far := net.Pipe()
	defer near.Close()
	client, server := &recording{Conn: near}, &recording{Conn: far}
	go io.Copy(io.Discard, tls.Server(server, settings.Clone()))
	settings.KeyLogWriter = &log
	conn := tls.Client(client, settings)
	for i := range 300 {
		if _, err := fmt.Fprint(conn, i, ","); err != nil {
			t.Fatal(err)
		}
	}
	logged := func(label string) (secret []byte) {
		if match := regexp.MustCompile(label + ` \w+ (\w+)`).FindSubmatch(log.Bytes()); match != nil {
			secret, _ = hex.DecodeString(string(match[1]))
		}
		return secret
	}
	return client.writes[len(client.writes)-300:], &wire.TrafficSecrets{
		Version: uint32(version), Suite: tls.CipherSuiteName(conn.ConnectionState().CipherSuite),
		Client: logged("CLIENT_TRAFFIC_SECRET_0"), Server: logged("SERVER_TRAFFIC_SECRET_0"),
		Master: logged("CLIENT_RANDOM"), ClientRandom: client.writes[0][11:43], ServerRandom: server.writes[0][11:43],
	}
}

func TestRecordsOpenFromTheMiddleAndAfterAGap(t *testing.T) {
	for suite, version := range map[uint16]uint16{
		tls.TLS_AES_128_GCM_SHA256:                      tls.VersionTLS13,
		tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384:       tls.VersionTLS12,
		tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256: tls.VersionTLS12,
		tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA:          tls.VersionTLS12,
	} {
		sent, secrets := talk(t, version, suite)
		client, _, err := newRecords(secrets)
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		for _, each := range slices.Concat(sent[99][2:], sent[100], sent[101], sent[102][:9]) {
			plain, _ := client.open([]byte{each}, false)
			got = append(got, plain...)
		}
		plain, err := client.open(slices.Concat(sent[297][2:], sent[298]), true)
		if got = append(got, plain...); string(got) != "100,101,298," || err != nil {
			t.Errorf("%s: got %q, %v", secrets.Suite, got, err)
		}
		sent[299][headerBytes+8] ^= 1
		if plain, err := client.open(sent[299], false); len(plain) > 0 || err == nil {
			t.Errorf("%s: a changed record gave %q", secrets.Suite, plain)
		}
	}
	if _, _, err := newRecords(&wire.TrafficSecrets{Suite: "TLS_AES_128_CCM_SHA256"}); err == nil || !strings.Contains(err.Error(), "CCM") {
		t.Errorf("got %v", err)
	}
}

func TestMessagesAreCutByTheirFirstLines(t *testing.T) {
	var got []string
	text := messages{start: evidence.RequestLine, emit: func(event evidence.Event) { got = append(got, event.Text) }}
	text.add(time.Now(), []byte("POST /a HTTP/1.1\r\n\r\nid;GET /b HTTP/1.1\r\n\r\n"+strings.Repeat("x", 9000)))
	text.add(time.Now(), []byte("the rest of a long body"))
	text.interrupt()
	text.add(time.Now(), []byte("uname -a\n"))
	text.flush()
	if want := []string{"POST /a HTTP/1.1", "GET /b HTTP/1.1", "(more) uname -a"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestTheTriggerIsFoundAmongItsCopies(t *testing.T) {
	const line, head = "POST /x HTTP/1.1", "POST /x HTTP/1.1\r\nContent-Length: 6\r\n\r\n"
	for memory, want := range map[string]string{
		line + "\x00\x00" + head + "id; ls stale":                         head + "id; ls",
		line + "\r\nContent-Length\x00 6\x00\n\r\nid; ls":                 head + "id; ls",
		head + "id; ls\x00" + head + "id; lsGET /b HTTP/1.1\r\n\r\nstale": head + "id; lsGET /b HTTP/1.1\r\n\r\n",
		head + "id; lsGET /b HTTP/1.1\r\nHo\x00":                          head + "id; lsGET /b HTTP/1.1\r\nHo",
		head + "idXY\x00\x00" + head + "id\x17\x00":                       head + "id",
		line + "\x00" + line + "\r\nHost: cut short\x00\x00\r\n\r\n":      "",
	} {
		if got := recoverRequest([]byte(memory), []byte(line)); string(got) != want {
			t.Errorf("%q: got %q", memory, got)
		}
	}
}

func FuzzConversation(f *testing.F) {
	f.Add([]byte("GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"), uint8(0))
	f.Add([]byte("\x00\x00\x03\x01\x05\x00\x00\x00\x03\x82\x84\xbe\x00\x00\x01\x00\x09\x00\x00\x00\x03\x07"), uint8(1))
	f.Add([]byte("\x17\x03\x03\x00\x01x\x17\x03\x03\x00\x00"), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, kind uint8) {
		job := calls.Conversation{Brief: calls.Brief{Line: data[:min(len(data), 5)]}}
		if kind&1 != 0 {
			job.Line = []byte("GET / HTTP/2.0")
		}
		if kind&2 != 0 {
			job.Secrets = &wire.TrafficSecrets{Version: tls.VersionTLS12, Suite: "TLS_RSA_WITH_AES_128_GCM_SHA256", Master: []byte("x")}
		}
		var findings bytes.Buffer
		talk := newConversation(job, newReporter(&findings, 1<<20))
		talk.trigger(job, data)
		talk.carried(chunk{FromClient: true}, data)
		talk.carried(chunk{}, data)
		talk.pause()
		if line := bytes.ReplaceAll(findings.Bytes(), []byte("\n"), nil); incident.Inert(string(line)) != string(line) {
			t.Errorf("got %q", line)
		}
	})
}
