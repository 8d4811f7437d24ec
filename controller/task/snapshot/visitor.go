package snapshot

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"kipper/controller/common/config"
	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverconf"
	"kipper/controller/task/production"
)

const (
	// RequestsAtOnce is how many requests a visitor may have open.
	RequestsAtOnce = 4
	requestTimeout = 30 * time.Second
)

var errTooLarge = errors.New("it is over snapshot.file_mb")

// Visitor is an anonymous outsider who can reach one server's public listeners, and nothing else.
type Visitor struct {
	place    *outside
	origins  *origins
	pace     *rate.Limiter
	maxBytes int64
	// naming guards origins while Get adds a name.
	naming sync.Mutex
}

// NewVisitor needs root. Close it.
func NewVisitor(server *production.Server, layout *serverconf.Layout, limits config.Snapshot) (*Visitor, error) {
	master, err := server.Master()
	if err != nil {
		return nil, fmt.Errorf("it is not running: %w\nhint: start %s", err, server.Name)
	}
	defer master.Close()
	sockets, err := production.Listeners(master)
	if err != nil {
		return nil, err
	}
	visitor := &Visitor{
		pace: rate.NewLimiter(rate.Limit(limits.PerSecond), RequestsAtOnce), maxBytes: int64(limits.FileMB) << 20,
	}
	if visitor.place, err = goOutside(master); err != nil {
		return nil, err
	}
	isPublic := publicRule(layout, server.Listeners)
	visitor.origins = findOrigins(layout, func(listen serverconf.Listen) bool {
		return isPublic(listen) && isHeld(listen, sockets) && visitor.place.reaches(listen.AddrPort)
	})
	if len(visitor.origins.all) == 0 {
		visitor.Close()
		return nil, fmt.Errorf("none of its listeners, %v, is known to be public\nhint: name those that are in `listeners` of [[server]]", sockets)
	}
	return visitor, nil
}

// Close gives its address up.
func (v *Visitor) Close() { v.place.close() }

// Response is an answer with its body.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Get asks again for a URL of a snapshot's. It may be called from several goroutines.
func (v *Visitor) Get(ctx context.Context, address string) (Response, error) {
	link, err := url.Parse(address)
	if err != nil {
		return Response{}, err
	}
	v.naming.Lock()
	v.origins.addName(link.Hostname(), v.origins.unnamed())
	at := v.origins.of(link)
	v.naming.Unlock()
	if at == nil {
		return Response{}, errors.New("no public listener serves it")
	}
	return v.get(ctx, at, link.RequestURI())
}

func (v *Visitor) get(ctx context.Context, at *origin, uri string) (Response, error) {
	time.Sleep(v.pace.Reserve().Delay())
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, at.url(uri), nil)
	if err != nil {
		return Response{}, err
	}
	// With Accept-Language, a link that somebody has planted in a page does not take the visitor into a decoy.
	request.Header = http.Header{"User-Agent": {"Mozilla/5.0 (compatible; site-snapshot)"}, "Accept": {"*/*"}, "Accept-Language": {"*"}}
	response, err := v.transport(at.Listen).RoundTrip(request)
	if err != nil {
		return Response{}, err
	}
	defer response.Body.Close()
	if response.ContentLength > v.maxBytes {
		return Response{}, errTooLarge
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, v.maxBytes+1))
	if int64(len(body)) > v.maxBytes {
		return Response{}, errTooLarge
	}
	return Response{response.StatusCode, response.Header, body}, err
}

// transport connects to one listener, whatever a URL's host is. No name is ever looked up.
func (v *Visitor) transport(listen serverconf.Listen) *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return v.dial(ctx, listen) },
		// The connection never leaves the host, and the socket is known to be the server's.
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true},
		DisableCompression: true, MaxResponseHeaderBytes: 1 << 20,
		// An idle connection would hold one of prefork's workers, and keep the other requests waiting.
		DisableKeepAlives: true,
	}
}

func (v *Visitor) dial(ctx context.Context, listen serverconf.Listen) (conn net.Conn, err error) {
	from, to := ends(listen.AddrPort)
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Control: func(_, _ string, socket syscall.RawConn) error {
		// IPv6 binds to an address that only a route makes local if it is told to.
		return socket.Control(func(descriptor uintptr) { _ = unix.SetsockoptInt(int(descriptor), unix.SOL_IP, unix.IP_FREEBIND, 1) })
	}}
	if fault.Sabotaged("visitor") {
		dialer.LocalAddr = nil
	}
	if err := linux.OnThread(func() (err error) {
		if err := linux.Enter(v.place.namespace); err != nil {
			return err
		}
		conn, err = dialer.DialContext(ctx, "tcp", to.String())
		return err
	}); err != nil || !listen.ProxyProtocol {
		return conn, err
	}
	if _, err := conn.Write(ProxyLine(conn)); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// ProxyLine is the PROXY protocol's header for a connection that speaks for itself.
func ProxyLine(conn net.Conn) []byte {
	from, to := conn.LocalAddr().(*net.TCPAddr), conn.RemoteAddr().(*net.TCPAddr)
	family := map[bool]string{true: "TCP4", false: "TCP6"}[from.IP.To4() != nil]
	return fmt.Appendf(nil, "PROXY %s %s %s %d %d\r\n", family, from.IP, to.IP, from.Port, to.Port)
}
