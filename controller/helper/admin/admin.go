// Package admin carries the kipper command's requests to a running controller: HTTP on a Unix
// socket that only root can open.
package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
)

const (
	timeout       = 10 * time.Second
	buildTimeout  = 30 * time.Minute
	maxAlertBytes = 2048
)

// Serve answers until the listener is closed.
func Serve(listener net.Listener, service *Controller) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /status", func(response http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(response).Encode(service.Status())
	})
	routes.HandleFunc("DELETE /decoys/{name}", func(response http.ResponseWriter, request *http.Request) {
		if name := request.PathValue("name"); !service.Tally.Kill(name) {
			http.Error(response, fmt.Sprintf("no decoy in use has the name or incident %q", name), http.StatusNotFound)
		}
	})
	routes.HandleFunc("DELETE /alarm", func(response http.ResponseWriter, _ *http.Request) {
		if err := service.Rearm(); err != nil {
			http.Error(response, err.Error(), http.StatusInternalServerError)
		}
	})
	routes.HandleFunc("POST /tests", func(response http.ResponseWriter, request *http.Request) {
		source, err := netip.ParseAddrPort(request.FormValue("source"))
		if err == nil {
			err = service.Tests.Expect(source)
		}
		if err != nil {
			http.Error(response, err.Error(), http.StatusBadRequest)
		}
	})
	routes.HandleFunc("POST /alerts", func(response http.ResponseWriter, request *http.Request) {
		text := request.FormValue("text")
		if text == "" {
			http.Error(response, "an alert needs a text", http.StatusBadRequest)
			return
		}
		service.Recorder.Alert(text[:min(len(text), maxAlertBytes)])
	})
	routes.HandleFunc("POST /images", func(response http.ResponseWriter, _ *http.Request) {
		for _, target := range service.Targets {
			if target.Pool == nil {
				http.Error(response, "in observe mode there are no decoys to build", http.StatusConflict)
				return
			}
			if err := target.Pool.Rebuild(); err != nil {
				http.Error(response, err.Error(), http.StatusUnprocessableEntity)
				return
			}
		}
	})
	_ = (&http.Server{Handler: routes, ReadHeaderTimeout: timeout, WriteTimeout: buildTimeout}).Serve(listener)
}

// Client is the path of a controller's socket.
type Client string

func (c Client) call(method, path string, timeout time.Duration) ([]byte, error) {
	client := http.Client{Timeout: timeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", string(c))
		},
	}}
	request, err := http.NewRequest(method, "http://controller"+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the controller: %w\nhint: is `kipper run` running, and are you root?", errors.Unwrap(err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New(strings.TrimSpace(string(body)))
	}
	return body, err
}

// Status asks for the controller's state.
func (c Client) Status() (status Status, err error) {
	body, err := c.call(http.MethodGet, "/status", timeout)
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// Kill ends a decoy.
func (c Client) Kill(name string) error {
	_, err := c.call(http.MethodDelete, "/decoys/"+url.PathEscape(name), timeout)
	return err
}

// Rebuild has the decoys' files made again.
func (c Client) Rebuild() error {
	_, err := c.call(http.MethodPost, "/images", buildTimeout)
	return err
}

// Rearm lets hand-offs go on after an alarm, or after they kept failing.
func (c Client) Rearm() error {
	_, err := c.call(http.MethodDelete, "/alarm", timeout)
	return err
}

// ExpectTest marks the next attempt on a connection as the admin's own test. Call it once the
// connection is open, and send the probe within 30 seconds: the mark goes by its address and port.
func (c Client) ExpectTest(conn net.Conn) error {
	_, err := c.call(http.MethodPost, "/tests?source="+url.QueryEscape(conn.LocalAddr().String()), timeout)
	return err
}

// Alert reports a failure of Kipper's own safety through every output. It is cut at 2,048 bytes.
func (c Client) Alert(text string) error {
	_, err := c.call(http.MethodPost, "/alerts?text="+url.QueryEscape(text), timeout)
	return err
}
