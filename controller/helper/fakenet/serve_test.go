package fakenet

import (
	"context"
	"errors"
	"net"
	"testing"
)

// endless has a connection ready at every call.
type endless struct{ net.Listener }

func (endless) Accept() (net.Conn, error) {
	conn, _ := net.Pipe()
	return conn, nil
}

func TestListenersShareTheirDecoysConnections(t *testing.T) {
	places := make(chan struct{}, 1)
	first := must(boundedListener{endless{}, t.Context(), places}.Accept())
	ended, end := context.WithCancel(t.Context())
	end()
	if _, err := (boundedListener{endless{}, ended, places}).Accept(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a second listener found a place: %v", err)
	}
	first.Close()
	must(boundedListener{endless{}, t.Context(), places}.Accept()).Close()
}
