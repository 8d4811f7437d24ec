package audit

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/http2/hpack"

	"kipper/controller/common/fault"
	"kipper/controller/tool/probe"
	"kipper/controller/tool/sandbox"
	"kipper/patches"
)

const (
	requestTimeout = 5 * time.Second
	maxRequests    = 2000
	// Enough that each of a server's workers is likely to serve some.
	usersPerTarget = 8
	lingeringUsers = 4
)

// An address long enough that its text does not turn up by chance.
var markedAddress = netip.MustParseAddr("198.19.173.241")

// markers are the parts of innocent users' traffic.
type markers struct{ url, cookie, authorization, body, response string }

func plantMarkers(inspector *inspector) markers {
	if fault.Sabotaged("markers") {
		// No dump then seems to hold any.
		inspector = newInspector(inspector.config)
	}
	plant := func(place string) string {
		marker := rand.Text()
		inspector.addMarker("another user's "+place, []byte(marker), hpack.AppendHuffmanString(nil, marker))
		return marker
	}
	inspector.addMarker("another user's address", []byte(markedAddress.String()))
	return markers{plant("URL"), plant("cookie"), plant("Authorization header"), plant("request body"), plant("response")}
}

// dialer connects inside the sandbox.
func dialer(box *sandbox.Sandbox, from netip.Addr) func(netip.AddrPort) (net.Conn, error) {
	return func(address netip.AddrPort) (conn net.Conn, err error) {
		dialer := net.Dialer{Timeout: requestTimeout}
		if from.Is4() && address.Addr().Is4() {
			dialer.LocalAddr = &net.TCPAddr{IP: from.AsSlice()}
		}
		err = box.Inside(func() (err error) {
			conn, err = dialer.Dial("tcp", address.String())
			return err
		})
		return conn, err
	}
}

// findTargets tries TLS on each address, with each of the site's names.
func findTargets(box *sandbox.Sandbox, addresses []netip.AddrPort, names []string) (targets []probe.Target) {
	for _, name := range names {
		for _, address := range addresses {
			target := probe.Target{Address: address, Host: name, TLS: true, Dial: dialer(box, netip.Addr{}), Timeout: requestTimeout}
			if _, err := target.Send(patches.Probe{Request: "HEAD /"}); err != nil {
				target.TLS = false
			}
			targets = append(targets, target)
		}
	}
	return targets[:min(len(targets), maxTargets)]
}

// browse sends marked requests, over HTTP/2 too where the server offers it, and counts the
// answers. The users stay connected until leave is called.
func browse(ctx context.Context, box *sandbox.Sandbox, targets []probe.Target, paths []string, marks markers) (answered int, leave func()) {
	var transports []*http.Transport
	sent, dial := 0, dialer(box, markedAddress)
	for user := range usersPerTarget {
		for _, target := range targets {
			transport := &http.Transport{
				ForceAttemptHTTP2: user%2 == 1,
				TLSClientConfig:   &tls.Config{InsecureSkipVerify: true},
				DialContext:       func(context.Context, string, string) (net.Conn, error) { return dial(target.Address) },
			}
			transports = append(transports, transport)
			for _, path := range paths {
				for _, method := range []string{http.MethodGet, http.MethodPost} {
					sent++
					if sent <= maxRequests && marks.send(ctx, transport, target, method, path) {
						answered++
					}
				}
			}
		}
	}
	unfinished := marks.linger(targets, dial)
	return answered, func() {
		for _, conn := range unfinished {
			conn.Close()
		}
		for _, transport := range transports {
			transport.CloseIdleConnections()
		}
	}
}

// linger leaves requests unfinished. A server may have freed, and so zeroed, all of those that it has answered.
func (m markers) linger(targets []probe.Target, dial func(netip.AddrPort) (net.Conn, error)) (conns []net.Conn) {
	for i := 0; len(targets) > 0 && i < lingeringUsers; i++ {
		target := targets[i%len(targets)]
		conn, err := dial(target.Address)
		if err != nil {
			continue
		}
		if target.TLS {
			conn = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, ServerName: target.Host})
		}
		_ = conn.SetDeadline(time.Now().Add(requestTimeout))
		fmt.Fprintf(conn, "GET /?%s HTTP/1.1\r\nHost: %s\r\nCookie: %s\r\nAuthorization: %s\r\n", m.url, target.Host, m.cookie, m.authorization)
		conns = append(conns, conn)
	}
	return conns
}

func (m markers) send(ctx context.Context, transport *http.Transport, target probe.Target, method, path string) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	scheme, body := "http://", ""
	if target.TLS {
		scheme = "https://"
	}
	if method == http.MethodPost {
		body = strings.Repeat(m.body, 20)
	}
	request, err := http.NewRequestWithContext(ctx, method, scheme+target.Host+path+"?"+m.url, strings.NewReader(body))
	if err != nil {
		return false
	}
	request.Header.Set("Cookie", m.cookie)
	request.Header.Set("Authorization", m.authorization)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, io.LimitReader(response.Body, 1<<20))
	return true
}
