// Package probe sends a manifest's requests to a server on this host.
package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"time"

	"kipper/patches"
)

const (
	defaultTimeout = 30 * time.Second
	maxAnswerBytes = 1 << 20
)

// Target is a server's address, and how to speak to it.
type Target struct {
	Address netip.AddrPort
	Host    string
	TLS     bool
	// Dial and Timeout have defaults.
	Dial    func(netip.AddrPort) (net.Conn, error)
	Timeout time.Duration
}

// Result is what came back. Status is 0 if the server closed without an answer.
type Result struct {
	Status int
	// Raw is the answer as it was sent.
	Raw     []byte
	Body    []byte
	Header  http.Header
	Elapsed time.Duration
	// SourcePort identifies the attempt's incident.
	SourcePort uint16
}

// Is reports whether the result is that answer.
func (r Result) Is(answer patches.Answer) bool {
	return r.Status == answer.Status && bytes.Contains(r.Raw, []byte(answer.Holds)) &&
		(answer.Lacks == "" || !bytes.Contains(r.Raw, []byte(answer.Lacks)))
}

// Text is the probe as it goes on the wire.
func Text(probe patches.Probe, host string) string {
	lines := strings.Split(strings.TrimRight(probe.Request, "\n"), "\n")
	lines[0] += " HTTP/1.1"
	if !strings.Contains(strings.ToLower(probe.Request), "\nhost:") {
		lines = append(lines, "Host: "+host)
	}
	if probe.Body != "" && !strings.Contains(strings.ToLower(probe.Request), "\ntransfer-encoding:") {
		lines = append(lines, fmt.Sprint("Content-Length: ", len(probe.Body)))
	}
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + probe.Body
}

// Send sends one probe on a new connection. Elapsed leaves out the connecting and the handshake.
func (t Target) Send(probe patches.Probe) (Result, error) {
	timeout := cmp.Or(t.Timeout, defaultTimeout)
	if t.Dial == nil {
		t.Dial = func(address netip.AddrPort) (net.Conn, error) {
			return net.DialTimeout("tcp", address.String(), timeout)
		}
	}
	conn, err := t.Dial(t.Address)
	if err != nil {
		return Result{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout))
	result := Result{SourcePort: conn.LocalAddr().(*net.TCPAddr).AddrPort().Port()}
	if t.TLS {
		// The server is on this host, and nothing secret is sent to it.
		secured := tls.Client(conn, &tls.Config{ServerName: t.Host, InsecureSkipVerify: true})
		if err := secured.Handshake(); err != nil {
			return Result{}, err
		}
		conn = secured
	}

	started := time.Now()
	// A server may answer and close before it has read everything.
	_, _ = io.WriteString(conn, Text(probe, t.Host))
	var raw bytes.Buffer
	method, _, _ := strings.Cut(probe.Request, " ")
	response, err := http.ReadResponse(bufio.NewReader(io.TeeReader(io.LimitReader(conn, maxAnswerBytes), &raw)), &http.Request{Method: method})
	if err == nil {
		result.Status, result.Header = response.StatusCode, response.Header
		result.Body, err = io.ReadAll(response.Body)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return Result{}, fmt.Errorf("%s gave no answer in %s", t.Address, timeout)
	}
	result.Raw, result.Elapsed = raw.Bytes(), time.Since(started)
	return result, nil
}
