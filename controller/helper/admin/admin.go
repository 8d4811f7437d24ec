// Package admin speaks HTTP on the socket that only root can open, and passes each request to the monitor.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/status"
)

const (
	timeout       = 10 * time.Second
	buildTimeout  = 30 * time.Minute
	maxAlertBytes = 2048
)

// Methods starts to serve, and returns its role's.
func Methods(monitor ipc.Peer) []ipc.Handler {
	accepted := make(connections)
	go (&http.Server{Handler: routes(monitor), ReadHeaderTimeout: timeout, WriteTimeout: buildTimeout}).Serve(accepted)
	return []ipc.Handler{calls.AnswerAdmin.Handle(func(call ipc.Call, _ ipc.None) (ipc.None, error) {
		conn, err := linux.Conn[*net.UnixConn](call.Files[0])
		if err == nil {
			accepted <- conn
		}
		return ipc.None{}, err
	})}
}

// connections is a listener for those that the monitor has accepted.
type connections chan net.Conn

func (c connections) Accept() (net.Conn, error) { return <-c, nil }
func (connections) Close() error                { return nil }
func (connections) Addr() net.Addr              { return &net.UnixAddr{} }

func routes(monitor ipc.Peer) http.Handler {
	routes := http.NewServeMux()
	// route answers an error with the given status.
	route := func(pattern string, failure int, pass func(http.ResponseWriter, *http.Request) error) {
		routes.HandleFunc(pattern, func(response http.ResponseWriter, request *http.Request) {
			if err := pass(response, request); err != nil {
				http.Error(response, err.Error(), failure)
			}
		})
	}
	route("GET /status", http.StatusServiceUnavailable, func(response http.ResponseWriter, request *http.Request) error {
		state, err := status.Ask(request.Context(), monitor)
		if err != nil {
			return err
		}
		return json.NewEncoder(response).Encode(state)
	})
	route("DELETE /decoys/{name}", http.StatusNotFound, func(_ http.ResponseWriter, request *http.Request) error {
		_, err := calls.KillDecoy.Call(request.Context(), monitor, request.PathValue("name"))
		return err
	})
	route("DELETE /alarm", http.StatusInternalServerError, func(_ http.ResponseWriter, request *http.Request) error {
		_, err := calls.Rearm.Call(request.Context(), monitor, ipc.None{})
		return err
	})
	route("POST /tests", http.StatusBadRequest, func(_ http.ResponseWriter, request *http.Request) error {
		source, err := netip.ParseAddrPort(request.FormValue("source"))
		if err == nil {
			_, err = calls.ExpectTest.Call(request.Context(), monitor, source)
		}
		return err
	})
	route("POST /alerts", http.StatusBadRequest, func(_ http.ResponseWriter, request *http.Request) error {
		text := request.FormValue("text")
		if text == "" {
			return errors.New("an alert needs a text")
		}
		_, err := calls.RaiseAlert.Call(request.Context(), monitor, incident.Inert(text[:min(len(text), maxAlertBytes)]))
		return err
	})
	route("POST /images", http.StatusUnprocessableEntity, func(response http.ResponseWriter, request *http.Request) error {
		hasDecoys, err := calls.RebuildDecoys.Call(context.WithoutCancel(request.Context()), monitor, ipc.None{})
		if err == nil && !hasDecoys {
			http.Error(response, "in observe mode there are no decoys to build", http.StatusConflict)
		}
		return err
	})
	return routes
}
