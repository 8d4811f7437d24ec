package recorder

import (
	"crypto/tls"
	"errors"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"kipper/controller/common/config"
	"kipper/controller/common/status"
)

const (
	maxWebConnections = 64
	maxWebHeaderBytes = 16 << 10
	webTimeout        = 30 * time.Second
)

// endpoint is a port of the console's or the metrics'. One that is taken is reported, and stops nothing else.
type endpoint struct {
	status.Endpoint
	listener net.Listener
}

// listen is called as root, since the port and the key may need that. With mayMove, another port
// will do: a person can be told of it, as Prometheus cannot.
func listen(settings config.Listener, path string, mayMove bool) (e endpoint) {
	if settings.Listen == "" {
		return e
	}
	if err := e.listen(settings, path, mayMove); err != nil {
		e.Error = err.Error()
		slog.Warn("cannot listen", "address", settings.Listen, "error", err)
	}
	return e
}

func (e *endpoint) listen(settings config.Listener, path string, mayMove bool) error {
	var secured *tls.Config
	if settings.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile)
		if err != nil {
			return err
		}
		secured = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	listener, err := net.Listen("tcp", settings.Listen)
	if mayMove && errors.Is(err, syscall.EADDRINUSE) {
		host, _, _ := net.SplitHostPort(settings.Listen)
		e.Error = settings.Listen + " is taken"
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	if err != nil {
		return err
	}
	e.listener, e.URL = netutil.LimitListener(listener, maxWebConnections), "http://"+listener.Addr().String()+path
	if secured != nil {
		e.listener, e.URL = tls.NewListener(e.listener, secured), "https://"+listener.Addr().String()+path
	}
	return nil
}

func (e endpoint) serve(handler http.Handler) {
	if e.listener == nil {
		return
	}
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxWebHeaderBytes, ReadTimeout: webTimeout, WriteTimeout: webTimeout, ErrorLog: log.New(io.Discard, "", 0),
	}
	go server.Serve(e.listener)
}
