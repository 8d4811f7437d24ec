package monitor

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"kipper/controller/common/config"
	"kipper/controller/helper/admin"
	"kipper/controller/monitor/handoff"
	"kipper/controller/recorder/console"
	"kipper/controller/recorder/metrics"
	"kipper/controller/recorder/output"
	"kipper/controller/recorder/store"
)

const (
	maxWebConnections = 64
	maxWebHeaderBytes = 16 << 10
	webTimeout        = 30 * time.Second
)

// reporting is the store, and all that shows or sends what is in it.
type reporting struct {
	admin.Controller
	closers    []func()
	storeIsNew bool
}

// openReporting gives the service its recorder. Nothing is shown or sent before start.
func openReporting(service *handoff.Service) (_ *reporting, err error) {
	settings := service.Config
	r := &reporting{Controller: admin.Controller{Service: service, Node: settings.NodeName()}}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	records, err := store.Own(settings.Database())
	if err != nil {
		return nil, err
	}
	r.closers, r.storeIsNew = append(r.closers, func() { records.Close() }), records.IsNew
	if r.Store, err = records.Reader(); err != nil {
		return nil, err
	}
	r.closers = append(r.closers, func() { r.Store.Close() })

	// A new output starts at the present, which is before what the recorder says of the last run.
	if r.Outputs, err = output.New(settings.Outputs, output.Source{
		Node: r.Node, Events: r.Store, Cursors: records, Heartbeat: settings.Heartbeat.Duration, Health: r.Health,
		Changed: func() <-chan struct{} { return service.Recorder.Changed() },
	}); err != nil {
		return nil, err
	}
	r.closers = append(r.closers, r.Outputs.Close)
	if service.Recorder, err = store.NewWriter(records, store.Quota{
		Incidents: int64(settings.Evidence.Incidents), Bytes: int64(settings.Evidence.TotalMB) << 20, Retention: settings.Evidence.Retention.Duration,
	}); err != nil {
		return nil, fmt.Errorf("%s: %w", settings.Database(), err)
	}
	r.closers = append(r.closers, service.Recorder.Close)
	service.Problems.AlertThrough(service.Recorder.Alert)
	return r, nil
}

// start needs the pools. A port that is taken is reported, and never stops the controller.
func (r *reporting) start() {
	var serveLater []func()
	if r.Config.Metrics.Listen != "" {
		counted := metrics.New(r.Status)
		r.Concluded, r.Unsent = counted.Count, counted.CountUnsent
		serveLater = append(serveLater, r.listen(&r.Metrics, r.Config.Metrics, "/metrics", counted.Handler()))
	}
	if settings := r.Config.Console; settings.Listen != "" {
		if token, err := console.Token(r.Config.StateDir); err != nil {
			r.Console.Error = err.Error()
		} else {
			serveLater = append(serveLater, r.listen(&r.Console, settings, "/", console.Handler(token, r.Store, r.Status)))
		}
	}
	for _, serve := range serveLater {
		go serve()
	}
	r.Outputs.Start()
}

func (r *reporting) listen(endpoint *admin.Endpoint, settings config.Listener, path string, handler http.Handler) (serve func()) {
	listener, err := net.Listen("tcp", settings.Listen)
	// A person can be told another port. Prometheus cannot.
	if endpoint == &r.Console && errors.Is(err, syscall.EADDRINUSE) {
		host, _, _ := net.SplitHostPort(settings.Listen)
		endpoint.Error = settings.Listen + " is taken"
		listener, err = net.Listen("tcp", net.JoinHostPort(host, "0"))
	}
	scheme := "http://"
	if err == nil {
		r.closers = append(r.closers, func() { listener.Close() })
		listener = netutil.LimitListener(listener, maxWebConnections)
	}
	if err == nil && settings.CertFile != "" {
		var pair tls.Certificate
		if pair, err = tls.LoadX509KeyPair(settings.CertFile, settings.KeyFile); err != nil {
			listener.Close()
		}
		scheme, listener = "https://", tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}})
	}
	if err != nil {
		endpoint.Error = err.Error()
		slog.Warn("cannot listen", "address", settings.Listen, "error", err)
		return func() {}
	}
	endpoint.URL = scheme + listener.Addr().String() + path
	server := &http.Server{
		Handler: handler, MaxHeaderBytes: maxWebHeaderBytes, ReadTimeout: webTimeout, WriteTimeout: webTimeout, ErrorLog: log.New(io.Discard, "", 0),
	}
	r.closers = append(r.closers, func() { server.Close() })
	return func() { _ = server.Serve(listener) }
}

func (r *reporting) close() {
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}
