// Package ipc carries calls between the controller's processes. The caller sends a method's name on
// a line, with a new connection. That carries one byte with any files, and then JSON.
package ipc

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

const maxReplyBytes = 16 << 20

// None stands for no arguments, or no result.
type None struct{}

// Method names a function of another process's.
type Method[Arguments, Result any] string

// Ping is answered by every process that serves a line.
const Ping Method[None, None] = "ping"

type reply[Result any] struct {
	Result Result
	Error  string
}

// Peer is a process that takes calls. Whoever begins one says through end whether it was answered.
type Peer interface {
	fmt.Stringer
	Begin(method string, files []*os.File) (conn *net.UnixConn, end func(answered bool), err error)
}

// Line is the calling end of a socket that another process serves.
type Line struct{ *net.UnixConn }

func (Line) String() string { return "the other process" }

// Reserve does the slow half of Begin. The other process then waits for Proceed.
func (l Line) Reserve(method string) (*net.UnixConn, error) {
	conn, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	if err := linux.Send(l.UnixConn, []byte(method), theirs); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Proceed hands over the files of a reserved call. If it fails, it closes the connection.
func Proceed(conn *net.UnixConn, files []*os.File) error {
	err := linux.Send(conn, []byte{0}, files...)
	if err != nil {
		conn.Close()
	}
	return err
}

// Begin names a method and hands over its files.
func (l Line) Begin(method string, files []*os.File) (*net.UnixConn, func(bool), error) {
	conn, err := l.Reserve(method)
	if err == nil {
		err = Proceed(conn, files)
	}
	return conn, func(bool) {}, err
}

// Open starts the method without waiting for it. It runs until it returns or the connection is closed.
func (m Method[Arguments, Result]) Open(ctx context.Context, peer Peer, arguments Arguments, files ...*os.File) (*net.UnixConn, error) {
	conn, end, err := peer.Begin(string(m), files)
	if err != nil {
		return nil, fmt.Errorf("calling %s: %w", peer, err)
	}
	defer end(true)
	deadline, _ := ctx.Deadline()
	_ = conn.SetWriteDeadline(deadline)
	if err := json.NewEncoder(conn).Encode(arguments); err != nil {
		conn.Close()
		return nil, fmt.Errorf("calling %s: %w", peer, err)
	}
	return conn, nil
}

// Send starts the method and hangs up, for a caller that wants no result.
func (m Method[Arguments, Result]) Send(ctx context.Context, peer Peer, arguments Arguments, files ...*os.File) error {
	conn, err := m.Open(ctx, peer, arguments, files...)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Await reads the result of a method that was opened.
func (Method[Arguments, Result]) Await(conn *net.UnixConn) (Result, error) {
	var answer reply[Result]
	if err := json.NewDecoder(io.LimitReader(conn, maxReplyBytes)).Decode(&answer); err != nil {
		return answer.Result, unanswered{err}
	}
	if answer.Error != "" {
		return answer.Result, errors.New(answer.Error)
	}
	return answer.Result, nil
}

type unanswered struct{ error }

// Call runs the method and waits for its result, which may come with an error.
func (m Method[Arguments, Result]) Call(ctx context.Context, peer Peer, arguments Arguments, files ...*os.File) (result Result, err error) {
	conn, end, err := peer.Begin(string(m), files)
	if err != nil {
		return result, fmt.Errorf("calling %s: %w", peer, err)
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	// If this fails, no answer comes either.
	_ = json.NewEncoder(conn).Encode(arguments)
	result, err = m.Await(conn)
	silence, isSilent := err.(unanswered)
	end(!isSilent)
	if isSilent {
		return result, fmt.Errorf("%s did not answer: %w", peer, cmp.Or(ctx.Err(), silence.error))
	}
	return result, err
}

// Fetch is Call for a method that gives files back, which the caller closes. With an error there are none.
func (m Method[Arguments, Result]) Fetch(ctx context.Context, peer Peer, arguments Arguments, files ...*os.File) (result Result, given []*os.File, err error) {
	ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return result, nil, err
	}
	defer ours.Close()
	result, err = m.Call(ctx, peer, arguments, append(slices.Clip(files), theirs)...)
	theirs.Close()
	// All was sent before the answer, so from here on no read waits.
	_ = ours.CloseRead()
	for err == nil {
		var some linux.Datagram
		if some, err = linux.Receive(ours, 1); errors.Is(err, io.EOF) {
			return result, given, nil
		}
		given = append(given, some.Files...)
	}
	linux.CloseAll(given...)
	return result, nil, err
}
