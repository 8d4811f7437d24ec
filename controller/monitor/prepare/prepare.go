// Package prepare has tasks work out what one server's decoys need: its secrets, its layer and its
// snapshot. The monitor holds the results as files that it never reads.
package prepare

import (
	"cmp"
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/worker"
)

// Server prepares for one server.
type Server struct {
	task    calls.Server
	running *worker.Server
	// stamps are empty unless the last reading of the configuration succeeded.
	stamps         atomic.Pointer[serverhost.Stamps]
	contentVersion atomic.Int64

	mutex sync.Mutex // held during a search for secrets; guards the rest
	secrets
}

// New makes a Server.
func New(settings, seed []byte, running *worker.Server) *Server {
	return &Server{task: calls.Server{Settings: settings, Seed: seed, Name: running.Name}, running: running}
}

// CheckPublic catches a mistyped folder when the settings change, and not at the next snapshot.
func (s *Server) CheckPublic(ctx context.Context) error {
	_, err := child.RunTask(ctx, calls.CheckPublic, s.task)
	return err
}

// Layer is a folder of what a server's decoys hold beyond the base image.
type Layer struct {
	Listing, StandIns *os.File
	// Snapshot is when its snapshot was taken. It is zero if there was none.
	Snapshot time.Time
	// ContentVersion is that of the secrets which its files were searched for.
	ContentVersion int
}

// BuildLayer makes the layer at dir.
func (s *Server) BuildLayer(ctx context.Context, dir string) (layer Layer, err error) {
	known, version, err := s.forContent(ctx)
	if err != nil {
		return layer, err
	}
	files, err := memfds("listing", "stand-ins")
	if err != nil {
		return layer, err
	}
	taken, err := child.RunTask(ctx, calls.BuildLayer, calls.Layer{Server: s.task, Dir: dir}, known, files[0], files[1])
	if err = cmp.Or(err, seal(files)); err != nil {
		linux.CloseAll(files...)
		return layer, err
	}
	return Layer{files[0], files[1], taken, version}, nil
}

func memfds(names ...string) (files []*os.File, err error) {
	for _, name := range names {
		file, err := linux.Memfd(name)
		if err != nil {
			linux.CloseAll(files...)
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func seal(files []*os.File) (err error) {
	for _, file := range files {
		err = errors.Join(err, linux.Seal(file))
	}
	return err
}
