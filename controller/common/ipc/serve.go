package ipc

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"kipper/controller/common/linux"
)

const maxNameBytes = 64

// Call is what a method gets beside its arguments.
type Call struct {
	// Context ends when the caller hangs up.
	Context context.Context
	// Files are closed when the method returns.
	Files []*os.File
}

// Give hands files back to a caller who used Fetch. It never waits for that one to read.
func (c Call) Give(files ...*os.File) error {
	if len(c.Files) == 0 {
		return errors.New("the caller takes no files")
	}
	for some := range slices.Chunk(files, linux.MaxFilesPerDatagram) {
		if err := linux.Post(c.Files[len(c.Files)-1], []byte{0}, some...); err != nil {
			return err
		}
	}
	return nil
}

// Handler is a method with the function that answers it.
type Handler struct {
	Name string
	run  func(Call, io.Reader) any
}

// Handle has run answer the method.
func (m Method[Arguments, Result]) Handle(run func(Call, Arguments) (Result, error)) Handler {
	return Handler{string(m), func(call Call, input io.Reader) any {
		var arguments Arguments
		if err := json.NewDecoder(input).Decode(&arguments); err != nil {
			return reply[None]{Error: "the arguments are malformed or too large"}
		}
		ctx, hungUp := context.WithCancel(context.Background())
		go func() {
			_, _ = io.Copy(io.Discard, input)
			hungUp()
		}()
		call.Context = ctx
		result, err := run(call, arguments)
		if err != nil {
			return reply[Result]{result, err.Error()}
		}
		return reply[Result]{Result: result}
	}}
}

// Table is all that a process answers on one line, and how much of it.
type Table struct {
	Handlers      []Handler
	CallsAtOnce   int
	ArgumentBytes int64
}

// Serve returns when the line ends, or at the first call that is not in the table.
func (t Table) Serve(line *net.UnixConn) error {
	handlers := append(slices.Clone(t.Handlers), Ping.Handle(func(Call, None) (None, error) { return None{}, nil }))
	running := make(chan struct{}, t.CallsAtOnce)
	for {
		call, err := linux.Receive(line, maxNameBytes)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(handlers, func(each Handler) bool { return each.Name == string(call.Data) })
		if at < 0 || len(call.Files) != 1 {
			linux.CloseAll(call.Files...)
			return fmt.Errorf("the call %q is not allowed", call.Data)
		}
		running <- struct{}{}
		go func() {
			t.answer(handlers[at], call.Files[0])
			<-running
		}()
	}
}

func (t Table) answer(handler Handler, socket *os.File) {
	conn, err := linux.Conn[*net.UnixConn](socket)
	if err != nil {
		return
	}
	defer conn.Close()
	given, err := linux.Receive(conn, 1)
	if err != nil {
		return
	}
	answer := handler.run(Call{Files: given.Files}, io.LimitReader(conn, t.ArgumentBytes))
	// The caller counts on the files being closed once it has the answer.
	linux.CloseAll(given.Files...)
	_ = json.NewEncoder(conn).Encode(answer)
}
