package privsep

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

const maxReplyBytes = 16 << 20

type reply[Result any] struct {
	Result Result
	Error  string
}

// Method is a function that helpers can run. Declare each at package level.
type Method[Arguments, Result any] struct{ name string }

// begin sends the method to the current process, or to a new one if that has ended.
func (h *Helper) begin(method string, files []*os.File, calls int) (used *process, conn *net.UnixConn, err error) {
	for range 2 {
		if used, err = h.acquire(calls); err != nil {
			return nil, nil, err
		}
		if conn, err = used.send(method, files); err == nil {
			return used, conn, nil
		}
		ended := errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, net.ErrClosed)
		if h.release(used, calls, ended); !ended {
			break
		}
	}
	return nil, nil, fmt.Errorf("calling the %s helper: %w", h.role, err)
}

// Open starts the method. It runs until it returns, the connection is closed, or its process is
// replaced; so a helper that serves Open should not serve Call too.
func (m Method[Arguments, Result]) Open(
	ctx context.Context, helper *Helper, arguments Arguments, files ...*os.File,
) (*net.UnixConn, error) {
	_, conn, err := helper.begin(m.name, files, 0)
	if err != nil {
		return nil, err
	}
	deadline, _ := ctx.Deadline()
	_ = conn.SetWriteDeadline(deadline)
	if err := json.NewEncoder(conn).Encode(arguments); err != nil {
		conn.Close()
		return nil, fmt.Errorf("calling the %s helper: %w", helper.role, err)
	}
	return conn, nil
}

// Call runs the method and waits for its result. A process that misses the deadline may still hold
// the files, so it is killed, but only once its other calls have ended.
func (m Method[Arguments, Result]) Call(
	ctx context.Context, helper *Helper, arguments Arguments, files ...*os.File,
) (result Result, err error) {
	used, conn, err := helper.begin(m.name, files, 1)
	if err != nil {
		return result, err
	}
	answer, err := m.converse(ctx, conn, arguments)
	helper.release(used, 1, err != nil)
	switch {
	case err != nil:
		return result, fmt.Errorf("the %s helper did not answer: %w", helper.role, cmp.Or(ctx.Err(), err))
	case answer.Error != "":
		return answer.Result, errors.New(answer.Error)
	}
	return answer.Result, nil
}

// converse sends the arguments, reads the reply, and closes the connection.
func (Method[Arguments, Result]) converse(ctx context.Context, conn *net.UnixConn, arguments Arguments) (answer reply[Result], err error) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if err := json.NewEncoder(conn).Encode(arguments); err != nil {
		return answer, err
	}
	err = json.NewDecoder(io.LimitReader(conn, maxReplyBytes)).Decode(&answer)
	return answer, err
}
