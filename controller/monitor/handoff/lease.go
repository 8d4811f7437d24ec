package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/decoy"
	"kipper/controller/monitor/watch"
)

var errLifetime = errors.New("the decoy's lifetime ended")

// lease is a decoy in use, with its one incident. Its first attempt owns it, and calls finish or close. Each
// attempt that has acquired it calls leave.
type lease struct {
	*Service
	target *Target
	source netip.Addr
	id     string
	decoy  *decoy.Decoy
	visit  *watch.Visit
	// name is how later attempts, and workers, find it. Without one, it ends with its first attempt.
	name string
	ctx  context.Context
	end  context.CancelCauseFunc
	// settled is closed once the visit has begun, which sets untally, or never will.
	settled chan struct{}
	untally func()
	using   sync.WaitGroup

	// The mutex of the leases guards these.
	users     int
	idleSince time.Time
}

// leaseName is described in hp-lib/wire.proto.
func leaseName(server string, source netip.Addr) string {
	network := plan.SourceOf(source)
	return fmt.Sprintf("%s-%x", server, network.Addr().AsSlice()[:network.Bits()/8])
}

// acquire returns the source's lease. For a probe it makes one if need be, from a warm decoy and the source's share.
func (s *Service) acquire(ctx context.Context, target *Target, a *attempt) (_ *lease, isFirst bool, refusal string) {
	if s.Alarm.Reason() != "" {
		return nil, false, "hand-offs are disarmed"
	}
	name := leaseName(target.Server.Name, a.Source)
	s.leases.Lock()
	defer s.leases.Unlock()
	if held := s.leases.find(name); held != nil && !a.record.Test {
		switch {
		case !held.decoy.IsAlive():
			// Until the source came back, what it had left running was still worth watching.
			held.end(errors.New("the decoy's server was killed"))
		case !a.canBeLentTo(held.decoy):
			held.end(errors.New("the source needs a decoy with a copy of the server"))
		default:
			return held.use(), false, ""
		}
	}
	if a.Loan != nil && a.Loan.OfWrittenFile {
		return nil, false, "the lease has ended"
	}
	taken := target.Pool.Take()
	if hindrance := target.ofPool(); taken == nil && hindrance != nil {
		return nil, false, hindrance.reason()
	} else if taken == nil {
		return nil, false, "no decoy is warm"
	}
	if refusal = "the decoy has no template to replay the request in"; a.Loan == nil || a.canBeLentTo(taken) {
		refusal = s.Gate.Enter(a.Source)
	}
	if refusal != "" {
		target.Pool.PutBack(taken)
		return nil, false, refusal
	}
	s.join(a)
	made := &lease{Service: s, target: target, source: a.Source, id: a.record.ID, decoy: taken, visit: taken.Watch.(*watch.Visit), settled: make(chan struct{})}
	made.ctx, made.end = context.WithCancelCause(ctx)
	// Each of the admin's tests is an incident of its own.
	if a.canBeLentTo(taken) && taken.MarksDir != "" && !a.record.Test {
		made.name = name
	}
	s.leases.all = append(s.leases.all, made)
	return made.use(), true, ""
}

// canBeLentTo is true of a honey-patch's probe only where the server runs. A trap needs no template.
func (a *attempt) canBeLentTo(d *decoy.Decoy) bool {
	return d.Spawner != nil || (d.Runner != nil && (a.ask.Trap != nil || a.ask.Patch == ""))
}

func (l *lease) use() *lease {
	l.users++
	l.using.Add(1)
	return l
}

// isOpen reports whether the visit has begun.
func (l *lease) isOpen() bool { return isClosed(l.settled) && l.untally != nil }

func (l *lease) keepImages(ctx context.Context, images ...*os.File) (err error) {
	if dir := l.Options.KeepImages; dir != "" {
		_, err = child.RunTask(ctx, calls.KeepImages, filepath.Join(dir, l.id), images...)
	}
	return err
}

// welcome is the last that is done before anything of the visitor's runs.
func (l *lease) welcome(ctx context.Context, mapped calls.MappedFiles) {
	if err := l.decoy.Welcome(ctx, mapped); err != nil {
		slog.Warn("cannot give a visitor their files back", "incident", l.id, "error", err)
	}
	// The watch starts only now, as the opens before this were not the visitor's.
	l.visit.Attach()
}

// enter counts an attempt that has reached the decoy. The first begins the visit. For a later one, it returns
// what the timeline is to say.
func (l *lease) enter(a *attempt, isFirst bool) (revisit string) {
	if a.ask.Patch != "" {
		l.count(&a.record, incident.Decoy, "")
	}
	if !isFirst {
		from, doubt := netip.AddrPortFrom(a.Source, a.record.SourcePort), map[bool]string{false: calls.Unblockable}[a.record.Blockable]
		return fmt.Sprintf("%s, %s, from %s%s", cmp.Or(a.record.Patch, calls.OwnFile), a.record.Method, from, doubt)
	}
	a.record.HandoffMS = incident.Milliseconds(time.Since(a.accepted))
	if l.name != "" {
		// An earlier lease of the source's may still be ending. If this fails, its files get production's 404.
		link := filepath.Join(l.Plan.LeasesDir, l.name)
		_, _ = os.Remove(link), os.Symlink(l.decoy.Name(), link)
	}
	l.untally = l.Tally.begin(&visit{calls.Active{Attempt: a.record.Attempt}, l.end, l.decoy})
	lifetime := time.AfterFunc(l.Plan.Decoys.Lifetime, func() { l.end(errLifetime) })
	context.AfterFunc(l.ctx, func() { lifetime.Stop() })
	l.visit.Begin(a.record.Attempt, wire.Address(a.ask.Peer).Port())
	l.leases.settle(l)
	if l.decoy.Process == nil {
		return ""
	}
	select {
	case l.target.Shown <- struct{}{}:
	default:
	}
	return ""
}

// leave takes why the attempt's connection ended, if it reached the decoy.
func (l *lease) leave(why string) {
	defer l.using.Done()
	// The start of somebody else's request may be in the decoy, and the intruder must not come back for it.
	if l.name == "" || strings.HasPrefix(why, calls.ErrSomebodyElse.Error()) || strings.HasPrefix(why, calls.ErrUnfollowed.Error()) {
		l.end(errors.New(why))
	}
	l.leases.Lock()
	defer l.leases.Unlock()
	l.users, l.idleSince = l.users-1, time.Now()
}

// finish waits for the lease to end, and destroys the decoy.
func (l *lease) finish(ctx context.Context) {
	if !l.isOpen() {
		l.close(l.target.Pool.Destroy)
		return
	}
	<-l.ctx.Done()
	l.close(func(used *decoy.Decoy) {
		l.using.Wait()
		l.visit.End(ctx, context.Cause(l.ctx).Error())
		l.untally()
		l.target.Pool.Destroy(used)
	})
}

// close lets no later attempt find the lease, and gives back what it held.
func (l *lease) close(dispose func(*decoy.Decoy)) {
	l.end(nil)
	l.leases.remove(l)
	if !isClosed(l.settled) {
		close(l.settled)
	}
	dispose(l.decoy)
	l.Gate.Leave(l.source)
}
