package traffic

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
	"kipper/controller/common/wire"
)

const (
	// A head of maxHeldHeadBytes fits, even in small TLS records.
	maxHeldBytes    = 1 << 20
	maxVerdictBytes = 4 << 10
	maxWhyBytes     = 200
)

// Why a guard stops a connection.
var (
	ErrSomebodyElse = errors.New("somebody else may be on the connection")
	ErrUnfollowed   = errors.New("the client's requests cannot be followed")
)

// Brief is what the helper must know to guard a connection.
type Brief struct {
	// Line is the triggering request's first line.
	Line  []byte
	HTTP2 bool
	// Secrets is nil without TLS.
	Secrets *wire.TrafficSecrets
	// Browsers means that a browser's headers stop nothing.
	Browsers bool
}

// verdict answers the brief, and then each chunk. Nothing passes unless GoOn is set.
type verdict struct {
	GoOn bool
	// Held is how many of the last bytes so far must wait for more.
	Held         int
	SomebodyElse bool
	Why          string
}

// Guard keeps other people's requests from a decoy. It holds the client's bytes until the helper
// has read them. One goroutine at a time uses it.
type Guard struct {
	chunks, answers *net.UnixConn
	verdicts        *bufio.Scanner
	patience        time.Duration
	held            []byte
}

// StartGuard fails if memory, the pages that the decoy is to get, holds somebody else's request
// already. The helper has `patience` for that, and for each later chunk.
func StartGuard(ctx context.Context, helper *privsep.Helper, brief Brief, memory *os.File, patience time.Duration) (*Guard, error) {
	chunks, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	answers, err := guardMethod.Open(ctx, helper, brief, theirs, memory)
	theirs.Close()
	if err != nil {
		chunks.Close()
		return nil, err
	}
	guard := &Guard{chunks: chunks, answers: answers, verdicts: bufio.NewScanner(answers), patience: patience}
	guard.verdicts.Buffer(nil, maxVerdictBytes)
	if _, err := guard.await(); err != nil {
		guard.Close()
		return nil, err
	}
	return guard, nil
}

func (g *Guard) await() (held int, err error) {
	_ = g.answers.SetReadDeadline(time.Now().Add(g.patience))
	var answer verdict
	if !g.verdicts.Scan() || json.Unmarshal(g.verdicts.Bytes(), &answer) != nil {
		return 0, fmt.Errorf("%w: the helper did not answer", ErrUnfollowed)
	}
	if answer.GoOn {
		return max(0, answer.Held), nil
	}
	cause := ErrUnfollowed
	if answer.SomebodyElse {
		cause = ErrSomebodyElse
	}
	return 0, fmt.Errorf("%w: %s", cause, incident.Shorten(incident.Inert(answer.Why), maxWhyBytes))
}

// Pass takes the client's next bytes, and returns those that may now go to the decoy. After an
// error none may.
func (g *Guard) Pass(data []byte) ([]byte, error) {
	_ = g.chunks.SetWriteDeadline(time.Now().Add(g.patience))
	chunk := net.Buffers{binary.NativeEndian.AppendUint32(nil, uint32(len(data))), data}
	if _, err := chunk.WriteTo(g.chunks); err != nil {
		return nil, fmt.Errorf("%w: the helper does not read", ErrUnfollowed)
	}
	held, err := g.await()
	if err != nil {
		return nil, err
	}
	all := append(g.held, data...)
	cleared := max(0, len(all)-held)
	if g.held = all[cleared:]; len(g.held) > maxHeldBytes {
		return nil, fmt.Errorf("%w: a request's headers take over %d bytes", ErrUnfollowed, maxHeldBytes)
	}
	return all[:cleared], nil
}

// Close drops what is still held.
func (g *Guard) Close() {
	g.chunks.Close()
	g.answers.Close()
}
