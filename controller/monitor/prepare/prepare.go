// Package prepare has tasks work out what one server's decoys need: its secrets, its layer and its
// snapshot. The monitor holds the results as files that it never reads.
package prepare

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/worker"
)

// Server prepares for one server.
type Server struct {
	task    calls.Server
	running *worker.Server
	// lastReading has no stamps unless that reading of the configuration succeeded.
	lastReading    atomic.Pointer[calls.Finds]
	contentVersion atomic.Int64

	mutex sync.Mutex // held during a search for secrets; guards the rest
	secrets
}

// New makes a Server.
func New(settings, seed []byte, running *worker.Server) *Server {
	return &Server{task: calls.Server{Settings: settings, Seed: seed, Name: running.Name}, running: running}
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
	taken, files, err := child.FetchFromTask(ctx, calls.BuildLayer, calls.Layer{Server: s.task, Dir: dir}, known)
	if err != nil {
		return layer, err
	}
	return Layer{files[0], files[1], taken, version}, nil
}
