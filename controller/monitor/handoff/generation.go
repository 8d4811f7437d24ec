package handoff

import (
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/handoff/redact"
)

// generation is what all hand-offs from one baseline share. Its load runs in a goroutine of its own,
// which fills in the fields below each channel. Others read those only after it is closed.
type generation struct {
	target *Target
	hello  *wire.Hello
	// sealed is about when the baseline was taken, and retried when the load was begun again, if one has failed.
	sealed, retried  time.Time
	users            atomic.Int32
	isRead, prepared atomic.Bool

	checked    chan struct{}
	unaccepted []string
	checkFault *hindrance

	loaded   chan struct{}
	files    calls.MappedFiles
	baseline *redact.Baseline
	// manifest holds the keys, and is kept only for an audit.
	manifest *os.File
	template *decoy.Template
	// A templateFault costs only time: the checkpoint method then serves.
	loadFault, templateFault *hindrance
}

// newGeneration has one user, the caller.
func newGeneration(target *Target, hello *wire.Hello, sealed time.Time) *generation {
	return (&generation{target: target, hello: hello, sealed: sealed, checked: make(chan struct{}), loaded: make(chan struct{})}).use()
}

func (g *generation) use() *generation {
	g.users.Add(1)
	return g
}

func (g *generation) release() {
	if g == nil || g.users.Add(-1) > 0 {
		return
	}
	for _, file := range g.files {
		file.Content.Close()
	}
	g.baseline.Close()
	g.manifest.Close()
	if g.template != nil {
		g.template.File().Close()
	}
}

func (g *generation) isThatOf(hello *wire.Hello) bool {
	return g.hello.GetBaseline() == hello.GetBaseline() && g.hello.GetAddress() == hello.GetAddress() && g.hello.GetFailure() == hello.GetFailure()
}

// sharesBaseline is false for an older libhp, and for a worker that differs too much from its generation's first.
func sharesBaseline(hello *wire.Hello) bool {
	return hello.GetBaseline() != 0 && hello.GetBaseline() == hello.GetGeneration()
}

func isClosed(done chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// failure is why the load has failed, if it has by now.
func (g *generation) failure() *hindrance {
	switch {
	case isClosed(g.loaded):
		return g.loadFault
	case isClosed(g.checked):
		return g.checkFault
	}
	return nil
}

// newestIfThatOf bridges the gap between the last worker of a generation ending and the next one's Hello.
func (t *Target) newestIfThatOf(hello *wire.Hello) *generation {
	t.newestMutex.Lock()
	defer t.newestMutex.Unlock()
	if t.newest == nil || !sharesBaseline(hello) || !t.newest.isThatOf(hello) {
		return nil
	}
	return t.newest.use()
}

// adopt has later decoys built for a generation that has loaded, if it is the newest.
func (t *Target) adopt(g *generation) {
	t.adopting.Lock()
	defer t.adopting.Unlock()
	defer g.prepared.Store(true)
	old := t.newest
	if old != nil && (g.sealed.Before(old.sealed) || (sharesBaseline(old.hello) && old.hello.Baseline == g.hello.Generation && g.template == nil)) {
		return
	}
	// Hand-offs work without it, as each decoy then gets its own copy of the files.
	if err := t.Pool.Expect(g.files, g.template); err != nil {
		slog.Warn("cannot prepare decoys", "server", t.Server.Name, "error", err)
	}
	t.newestMutex.Lock()
	defer t.newestMutex.Unlock()
	t.newest = g.use()
	old.release()
}
