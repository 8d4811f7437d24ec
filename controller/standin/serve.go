package standin

// This file runs in the helper.

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/fcgi"
	"strconv"
	"time"

	"golang.org/x/net/netutil"

	"kipper/controller/linux"
	"kipper/controller/privsep"
)

// What one decoy can cost the helper, per listener.
const (
	maxConnections     = 16
	maxConnectionBytes = 64 << 20
	maxHeaderBytes     = 64 << 10
	connectionLifetime = time.Minute
)

var serveMethod = privsep.Declare("stand-in", serveAll)

func serveAll(call privsep.Call, services []service) (struct{}, error) {
	contacts := &reporter{encoder: json.NewEncoder(call.Stream)}
	for i, service := range services {
		if service.Protocol == dns {
			conn, err := linux.Conn[*net.UDPConn](call.Files[i])
			if err != nil {
				return struct{}{}, err
			}
			defer conn.Close()
			go serveDNS(conn, contacts)
			continue
		}
		listener, err := net.FileListener(call.Files[i])
		if call.Files[i].Close(); err != nil {
			return struct{}{}, err
		}
		defer listener.Close()
		go service.serve(boundedListener{netutil.LimitListener(listener, maxConnections), call.Context}, contacts)
	}
	<-call.Context.Done()
	contacts.answering.Lock()
	defer contacts.answering.Unlock()
	return struct{}{}, nil
}

func (s service) serve(listener net.Listener, contacts *reporter) {
	for s.Protocol == outsideHTTP || s.Protocol == outsideBanner {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go s.answerPort(conn, contacts)
	}
	if s.Protocol == "fastcgi" {
		_ = fcgi.Serve(listener, s)
		return
	}
	server := &http.Server{Handler: s, MaxHeaderBytes: maxHeaderBytes, ErrorLog: log.New(io.Discard, "", 0)}
	_ = server.Serve(listener)
}

func (s service) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	_, _ = io.Copy(io.Discard, request.Body)
	response.Header().Set("Content-Type", "text/html")
	response.Header().Set("Content-Length", strconv.Itoa(len(s.Page)))
	_, _ = response.Write(s.Page)
}

// boundedListener ends each connection after its time or its bytes, or with the decoy.
type boundedListener struct {
	net.Listener
	decoy context.Context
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
	ctx, cancel := context.WithTimeout(l.decoy, connectionLifetime)
	context.AfterFunc(ctx, func() { conn.Close() })
	return boundedConn{conn, io.LimitReader(conn, maxConnectionBytes), cancel}, nil
}

func (c boundedConn) Read(buffer []byte) (int, error) { return c.input.Read(buffer) }

func (c boundedConn) Close() error {
	defer c.cancel()
	return c.Conn.Close()
}
