package fakenet

// This file runs in the helper.

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
)

// What one decoy can cost the helper. docs/incidents.md lists these with the other such limits.
const (
	maxConnections, maxConnectionsOfAListener = 32, 16
	maxConnectionBytes                        = 64 << 20
	maxHeaderBytes                            = 64 << 10
	connectionLifetime                        = time.Minute
	queriesPerSecond, queriesAtOnce           = 50, 200
)

var serveMethod = privsep.Declare("stand-in", serveAll)

func serveAll(call privsep.Call, services []service) (struct{}, error) {
	contacts := &reporter{encoder: json.NewEncoder(call.Stream)}
	places, queries := make(chan struct{}, maxConnections), rate.NewLimiter(queriesPerSecond, queriesAtOnce)
	for i, service := range services {
		service.pages = call.Files[len(services)]
		if service.Protocol == dns {
			conn, err := linux.Conn[*net.UDPConn](call.Files[i])
			if err != nil {
				return struct{}{}, err
			}
			defer conn.Close()
			go serveDNS(call.Context, conn, queries, contacts)
			continue
		}
		listener, err := net.FileListener(call.Files[i])
		if call.Files[i].Close(); err != nil {
			return struct{}{}, err
		}
		defer listener.Close()
		go service.serve(boundedListener{netutil.LimitListener(listener, maxConnectionsOfAListener), call.Context, places}, contacts)
	}
	<-call.Context.Done()
	contacts.answering.Lock()
	defer contacts.answering.Unlock()
	return struct{}{}, nil
}

func (s service) serve(listener net.Listener, contacts *reporter) {
	if s.Protocol == "http" {
		server := &http.Server{Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0)}
		_ = server.Serve(listener)
		return
	}
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		if s.Protocol == "fastcgi" {
			go s.answerFastCGI(conn)
		} else {
			go s.answerPort(conn, contacts)
		}
	}
}

func (s service) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	_, _ = io.Copy(io.Discard, request.Body)
	page := s.answerFor(request.Host, request.RequestURI)
	defer page.close()
	maps.Copy(response.Header(), page.header)
	response.WriteHeader(page.status)
	_, _ = io.Copy(response, page.body)
}

// boundedListener ends each connection after its time or its bytes, or with the decoy.
type boundedListener struct {
	net.Listener
	decoy context.Context
	// places has one entry for each open connection of any of the decoy's listeners.
	places chan struct{}
}

type boundedConn struct {
	net.Conn
	input  io.Reader
	cancel context.CancelFunc
}

func (l boundedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	select {
	case l.places <- struct{}{}:
	case <-l.decoy.Done():
		conn.Close()
		return nil, net.ErrClosed
	}
	ctx, cancel := context.WithTimeout(l.decoy, connectionLifetime)
	context.AfterFunc(ctx, func() {
		conn.Close()
		<-l.places
	})
	return boundedConn{conn, io.LimitReader(conn, maxConnectionBytes), cancel}, nil
}

func (c boundedConn) Read(buffer []byte) (int, error) { return c.input.Read(buffer) }

func (c boundedConn) Close() error {
	defer c.cancel()
	return c.Conn.Close()
}
