package monitor

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/handoff"
)

const (
	// Enough for every decoy, and for a burst of questions beside them.
	maxServed = plan.MaxDecoys + 512
	// Callers that are being identified. One process's share is above a threaded Apache's need.
	maxUnidentified, maxUnidentifiedOfAProcess = 1024, 128
	// Other users are never workers. A few are identified all the same, so that the log can say
	// which server is set up wrongly. More than this many a second are a flood.
	maxUnidentifiedOfOthers, othersPerSecond = 4, 100
	reservedTime                             = time.Minute
)

var (
	errUnidentified = errors.New("too many callers are waiting to be identified")
	errServed       = errors.New("too many workers are being served")
)

// reception takes the connections to the workers' socket. Its loop only asks the kernel for each
// caller's ids, so that no caller can hold up the next.
type reception struct {
	socket  *socket
	service *handoff.Service
	uids    []int
	served  chan struct{}

	othersRate *rate.Limiter
	isReserved atomic.Bool

	workers, others waitingRoom
}

func newReception(socket *socket, service *handoff.Service) *reception {
	r := &reception{
		socket: socket, service: service, served: make(chan struct{}, maxServed),
		othersRate: rate.NewLimiter(othersPerSecond, othersPerSecond),
		workers:    waitingRoom{places: maxUnidentified, share: maxUnidentifiedOfAProcess},
		others:     waitingRoom{places: maxUnidentifiedOfOthers, share: 1},
	}
	for _, target := range service.Targets {
		r.uids = append(r.uids, target.Server.UID)
	}
	return r
}

func (r *reception) receive(ctx context.Context, conn *net.UnixConn) {
	peer, err := linux.Peer(conn)
	if err != nil {
		r.service.TurnAway(conn, err)
		return
	}
	room := &r.workers
	if !slices.Contains(r.uids, int(peer.Uid)) {
		room = &r.others
		r.brakeOthers(ctx, peer.Uid)
	}
	if !room.enter(peer.Pid) {
		r.service.TurnAway(conn, errUnidentified)
		return
	}
	r.socket.running.Go(func() {
		caller, known := r.service.Identify(conn)
		room.leave(peer.Pid)
		if known {
			r.serve(ctx, caller)
		}
	})
}

// brakeOthers shuts other users out during a flood. However fast they were turned away, they
// would fill the kernel's queue, in which workers wait too.
func (r *reception) brakeOthers(ctx context.Context, uid uint32) {
	if r.othersRate.Allow() || r.isReserved.Swap(true) {
		return
	}
	r.socket.running.Go(func() {
		defer r.isReserved.Store(false)
		if _, err := child.RunTask(ctx, calls.ReserveSocket, calls.Socket{Path: r.socket.Path, UIDs: r.uids}); err != nil {
			slog.Error("the workers' socket is flooded, and cannot be closed to other users", "uid", uid, "error", err)
		} else {
			slog.Warn("the workers' socket is flooded; only the servers' users can connect for a minute", "uid", uid)
		}
		linux.Sleep(ctx, reservedTime)
		r.socket.reopen()
	})
}

func (r *reception) serve(ctx context.Context, caller handoff.Caller) {
	select {
	case r.served <- struct{}{}:
		r.service.Serve(ctx, caller)
		<-r.served
	default:
		r.service.Dismiss(caller, errServed)
	}
}

// waitingRoom counts callers, in all and by process.
type waitingRoom struct {
	places, share int

	mutex sync.Mutex // guards the rest
	taken int
	byPID map[int32]int
}

func (w *waitingRoom) enter(pid int32) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.taken == w.places || w.byPID[pid] == w.share {
		return false
	}
	if w.byPID == nil {
		w.byPID = map[int32]int{}
	}
	w.taken++
	w.byPID[pid]++
	return true
}

func (w *waitingRoom) leave(pid int32) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.taken--
	if w.byPID[pid]--; w.byPID[pid] == 0 {
		delete(w.byPID, pid)
	}
}
