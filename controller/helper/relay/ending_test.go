package relay

import (
	"io"
	"net"
	"testing"
	"time"
)

func connectedPair(t *testing.T, listener *net.TCPListener) (near, far *net.TCPConn) {
	t.Helper()
	far, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	if near, err = listener.AcceptTCP(); err != nil {
		t.Fatal(err)
	}
	return near, far
}

// The decoy's reply to the client's end races with the relay, hence the many rounds.
func TestTheEndIsTheClientsHoweverSoonTheDecoyFollows(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for round := range 2000 {
		client, visitor := connectedPair(t, listener)
		decoy, server := connectedPair(t, listener)
		go func() {
			_, _ = io.Copy(io.Discard, server)
			server.Close()
		}()
		visitor.Close()
		if end := Run(t.Context(), client, decoy, time.Minute, nil, nil).End; end != "the client closed the connection" {
			t.Fatalf("round %d: %s", round, end)
		}
	}
}
