// Package fakenet answers for all that a decoy cannot reach: the server's back ends, DNS, and chosen
// ports of every address.
package fakenet

import (
	"context"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"os"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/time/rate"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/listing"
)

// What one decoy can cost the helper. docs/incidents.md lists these with the other such limits.
const (
	maxConnections, maxConnectionsOfAListener = 32, 16
	maxConnectionBytes                        = 64 << 20
	maxHeaderBytes                            = 64 << 10
	connectionLifetime                        = time.Minute
	queriesPerSecond, queriesAtOnce           = 50, 200
)

// Methods are its role's.
var Methods = []ipc.Handler{calls.AnswerDecoy.Handle(func(call ipc.Call, _ ipc.None) (ipc.None, error) {
	standIns, err := listing.Read[[]listing.StandIn](call.Files[2])
	if err != nil {
		return ipc.None{}, err
	}
	return ipc.None{}, serveAll(call.Context, standIns, call.Files[3:], call.Files[1], call.Files[0])
})}

// service is one listener's behaviour, with the folder of the snapshot's pages.
type service struct {
	listing.StandIn
	pages *os.File
}

func serveAll(decoy context.Context, standIns []listing.StandIn, listeners []*os.File, pages *os.File, findings io.Writer) error {
	contacts := &reporter{findings: evidence.NewFindings(findings)}
	places, queries := make(chan struct{}, maxConnections), rate.NewLimiter(queriesPerSecond, queriesAtOnce)
	for i, standIn := range standIns {
		if standIn.Protocol == listing.DNS {
			conn, err := linux.Conn[*net.UDPConn](listeners[i])
			if err != nil {
				return err
			}
			defer conn.Close()
			go serveDNS(decoy, conn, queries, contacts)
			continue
		}
		listener, err := net.FileListener(listeners[i])
		listeners[i].Close()
		if err != nil {
			return err
		}
		defer listener.Close()
		go service{standIn, pages}.serve(boundedListener{netutil.LimitListener(listener, maxConnectionsOfAListener), decoy, places}, contacts)
	}
	<-decoy.Done()
	contacts.answering.Lock()
	defer contacts.answering.Unlock()
	contacts.findings.Report(evidence.Finding{Finished: true})
	return nil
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
