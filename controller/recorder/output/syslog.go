package output

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/linux"
)

// Of RFC 5424.
const (
	local0                          = 16
	critical, warning, notice, info = 2, 4, 5, 6
)

// syslog sends RFC 5424 messages, each behind its length, as RFC 5425 and 6587 describe.
type syslog struct {
	node     string
	settings config.Output
	readFile func(path string) ([]byte, error)

	socket *net.TCPConn
	stream net.Conn
	// alive ends when the server hangs up, and gives the cause.
	alive context.Context
}

func (s *syslog) message(e entry) string {
	level := [...]int{evidence.Probe: notice, evidence.Interaction: warning, evidence.Safety: critical}[e.Severity]
	if e.Kind == evidence.KindHeartbeat {
		level = info
	}
	return fmt.Sprintf("<%d>1 %s %s kipper %d %s - %s",
		local0*8+level, e.Time.UTC().Format(timeFormat), cmp.Or(s.node, "-"), os.Getpid(), e.Kind, e.document(s.node))
}

func (s *syslog) connect(ctx context.Context) error {
	conn, err := (&net.Dialer{}).DialContext(ctx, "tcp", s.settings.Address)
	if err != nil {
		return err
	}
	s.socket, s.stream = conn.(*net.TCPConn), conn
	if s.settings.TLS {
		settings, err := tlsConfig(s.settings, s.readFile)
		if err != nil {
			return err
		}
		settings.ServerName, _, _ = net.SplitHostPort(s.settings.Address)
		secured := tls.Client(conn, settings)
		if err := secured.HandshakeContext(ctx); err != nil {
			return err
		}
		s.stream = secured
	}
	alive, hungUp := context.WithCancelCause(context.Background())
	s.alive = alive
	go func(stream net.Conn) {
		_, err := io.Copy(io.Discard, stream)
		hungUp(cmp.Or(err, errors.New("the server closed the connection")))
	}(s.stream)
	if s.settings.TLS {
		// In TLS 1.3 a server refuses a client's certificate only after the handshake.
		linux.Sleep(alive, firstBackoff)
	}
	return context.Cause(alive)
}

func (s *syslog) send(ctx context.Context, next batch) (err error) {
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.socket == nil || s.alive.Err() != nil {
		s.close()
		if err := s.connect(ctx); err != nil {
			return err
		}
	}
	var frames []byte
	for _, each := range next.entries {
		message := s.message(each)
		frames = fmt.Appendf(frames, "%d %s", len(message), message)
	}
	socket := s.socket
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	if _, err := s.stream.Write(frames); err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return s.awaitReceipt(ctx)
}

// awaitReceipt waits for TCP's acknowledgement, as syslog has none. A write to a server that has
// gone succeeds.
func (s *syslog) awaitReceipt(ctx context.Context) error {
	for {
		var unacknowledged int
		err := linux.Control(s.socket, func(descriptor int) (err error) {
			unacknowledged, err = unix.IoctlGetInt(descriptor, unix.SIOCOUTQ)
			return err
		})
		if err == nil && unacknowledged == 0 {
			return nil
		}
		if err = cmp.Or(ctx.Err(), err, context.Cause(s.alive)); err != nil {
			return err
		}
		linux.Sleep(ctx, 5*time.Millisecond)
	}
}

func (s *syslog) close() {
	if s.socket != nil {
		s.socket.Close()
		s.socket = nil
	}
}
