package monitor

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/monitor/child"
)

// socket is a listener on a path, which it can take again if the file is deleted.
type socket struct {
	calls.Socket
	// receive must not wait, as the next connection does meanwhile.
	receive func(*net.UnixConn)
	running *sync.WaitGroup

	mutex    sync.Mutex // guards the rest
	listener *net.UnixListener
	file     fs.FileInfo
	closed   bool
}

// listen leaves connections in the kernel's queue until accept is started.
func (s *socket) listen(ctx context.Context) error {
	asked := s.Socket
	asked.IsFirst = s.listener == nil
	_, given, err := child.FetchFromTask(ctx, calls.Listen, asked)
	if err != nil {
		return err
	}
	defer given[0].Close()
	listener, err := net.FileListener(given[0])
	if err != nil {
		return err
	}
	if s.listener != nil {
		s.listener.Close()
	}
	s.listener = listener.(*net.UnixListener)
	// If it has gone already, the next mend sees that.
	s.file, _ = os.Lstat(s.Path)
	return nil
}

// accept goes on until the present listener is closed.
func (s *socket) accept() {
	listener := s.listener
	s.running.Go(func() {
		for {
			if conn, err := listener.AcceptUnix(); err == nil {
				s.receive(conn)
			} else if errors.Is(err, net.ErrClosed) {
				return
			} else {
				slog.Error("cannot accept a connection", "socket", s.Path, "error", err)
				time.Sleep(time.Second)
			}
		}
	})
}

func (s *socket) isInPlace() bool {
	file, err := os.Lstat(s.Path)
	return err == nil && os.SameFile(file, s.file)
}

// mend listens again if the file has gone.
func (s *socket) mend(ctx context.Context) (mended bool, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.closed || s.isInPlace() {
		return false, nil
	}
	if err = s.listen(ctx); err == nil {
		s.accept()
	}
	return true, err
}

// close removes the file too.
func (s *socket) close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.closed && s.isInPlace() {
		os.Remove(s.Path)
	}
	s.closed = true
	s.listener.Close()
}

// reopen undoes calls.ReserveSocket.
func (s *socket) reopen() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.closed && s.isInPlace() {
		_ = os.Chmod(s.Path, s.Mode)
	}
}
