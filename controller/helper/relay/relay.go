// Package relay carries bytes between a client's real socket and its decoy, and keeps other people's requests from the decoy.
package relay

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
)

// linger lets a client read the last answer. Closing a socket with unread input resets it.
const linger = 2 * time.Second

// Tap is shown each chunk before it is passed on. It must not keep the data, and is
// called for both directions at once.
type Tap func(fromClient bool, data []byte)

// Gate is given the client's bytes first, and returns those that may go on, which can be earlier
// ones. Its error ends the relay.
type Gate func(data []byte) ([]byte, error)

// relay is shared by two pumps, one for each direction. Only the client's calls the gate. Both call
// the tap and reset the timer.
type relay struct {
	gate  Gate
	stop  context.CancelCauseFunc
	tap   Tap
	idle  time.Duration
	timer *time.Timer

	clientEnded atomic.Bool
}

// pump copies until its source ends, then passes the end on. It reports whether all went through.
func (r *relay) pump(to, from *net.TCPConn, fromClient bool, count *atomic.Int64) bool {
	buffer := make([]byte, 32<<10)
	for {
		size, err := from.Read(buffer)
		if size > 0 && !r.carry(to, buffer[:size], fromClient, count) {
			return false
		}
		if err != nil {
			// Noted first, as the decoy may close the moment that it learns of the end.
			if fromClient {
				r.clientEnded.Store(true)
			}
			return to.CloseWrite() == nil
		}
	}
}

func (r *relay) carry(to *net.TCPConn, data []byte, fromClient bool, count *atomic.Int64) bool {
	if fromClient {
		var err error
		if data, err = r.gate(data); err != nil {
			r.stop(err)
			return false
		}
	}
	if len(data) > 0 {
		r.tap(fromClient, data)
		if _, err := to.Write(data); err != nil {
			return false
		}
	}
	count.Add(int64(len(data)))
	r.timer.Reset(r.idle)
	return true
}

// Run relays until the decoy closes, nothing moves for idle, the gate objects or ctx ends. It
// closes both sockets.
func Run(ctx context.Context, client, decoy *net.TCPConn, idle time.Duration, gate Gate, tap Tap) calls.Relayed {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The server may have corked the socket before it let go.
	_ = linux.Control(client, func(descriptor int) error {
		return unix.SetsockoptInt(descriptor, unix.SOL_TCP, unix.TCP_CORK, 0)
	})
	r := &relay{gate: gate, stop: stop, tap: tap, idle: idle, timer: time.NewTimer(idle)}
	defer r.timer.Stop()

	var fromClient, toClient atomic.Int64
	inputDone, outputDone := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(inputDone)
		if !r.pump(decoy, client, true, &fromClient) {
			_, _ = io.Copy(io.Discard, client)
		}
		r.clientEnded.Store(true)
	}()
	go func() {
		defer close(outputDone)
		r.pump(client, decoy, false, &toClient)
	}()

	var end string
	select {
	case <-outputDone:
		end = "the decoy closed the connection"
		if r.clientEnded.Load() {
			end = "the client closed the connection"
		}
		select {
		case <-inputDone:
		case <-time.After(linger):
		case <-ctx.Done():
		}
	case <-r.timer.C:
		end = "the connection was idle for too long"
	case <-ctx.Done():
		end = context.Cause(ctx).Error()
	}
	client.Close()
	decoy.Close()
	<-inputDone
	<-outputDone
	return calls.Relayed{FromClient: fromClient.Load(), ToClient: toClient.Load(), End: end}
}
