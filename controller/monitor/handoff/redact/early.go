package redact

import (
	"context"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

// A client whose hand-off has failed waits no longer than this for each helper.
const abandonWait = time.Second

// earlyCall is a call whose helper gets ready at once, and then waits to be sent a directory of images.
type earlyCall[Result any] struct {
	cue    *net.UnixConn
	cancel context.CancelFunc
	done   chan struct{}
	result Result
	err    error
}

func callEarly[Arguments, Result any](
	limit time.Duration, method ipc.Method[Arguments, Result], helper ipc.Peer, arguments Arguments, files ...*os.File,
) *earlyCall[Result] {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	call := &earlyCall[Result]{cancel: cancel, done: make(chan struct{})}
	var theirs *os.File
	call.cue, theirs, call.err = linux.SocketPair(unix.SOCK_SEQPACKET)
	go func() {
		defer close(call.done)
		defer cancel()
		if call.err == nil {
			defer theirs.Close()
			call.result, call.err = method.Call(ctx, helper, arguments, append([]*os.File{theirs}, files...)...)
		}
	}()
	return call
}

// finish gives the cue. If ctx ends before the answer comes, the call is given up.
func (c *earlyCall[Result]) finish(ctx context.Context, dir *os.File) (Result, error) {
	if ctx.Err() != nil {
		c.cancel()
		<-c.done
	}
	defer context.AfterFunc(ctx, c.cancel)()
	if c.cue != nil {
		// If this fails, the helper says why, or that it got no cue.
		_ = linux.Send(c.cue, []byte{0}, dir)
	}
	c.wait()
	return c.result, c.err
}

// abandon returns once the helper has let go of the files, or has been given up for not doing so.
func (c *earlyCall[Result]) abandon() {
	defer time.AfterFunc(abandonWait, c.cancel).Stop()
	c.wait()
}

func (c *earlyCall[Result]) wait() {
	if c.cue != nil {
		c.cue.Close()
	}
	<-c.done
}
