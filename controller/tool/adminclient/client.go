// Package adminclient carries the kipper command's requests to a running controller.
package adminclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"kipper/controller/common/status"
)

const (
	timeout      = 10 * time.Second
	buildTimeout = 30 * time.Minute
)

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
func (c Client) Status() (state status.Status, err error) {
	body, err := c.call(http.MethodGet, "/status", timeout)
	if err == nil {
		err = json.Unmarshal(body, &state)
	}
	return state, err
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
