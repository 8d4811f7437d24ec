package monitor

import (
	"context"
	"slices"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/handoff"
)

const (
	keepInterval = time.Second
	// Files that cannot be put back, or lie in a container whose server is stopped, are looked at this often.
	retryInterval = 5 * time.Second
)

// keeper has the files put back that somebody deletes under a running controller, and says so. It also
// tells the recorder of all problems. One goroutine at a time uses it.
type keeper struct {
	*monitor
	// The sockets come first, as they make their folders.
	sockets []*socket
	kept    calls.Kept
	retryAt time.Time
}

func (k *keeper) run(ctx context.Context) {
	for {
		select {
		case <-time.After(keepInterval):
			k.check(ctx)
		case <-k.options.ReopenLogs:
			// A recorder that does not answer is replaced, and the next opens them anyway.
			_ = calls.ReopenLogs.Send(ctx, k.Recorder, ipc.None{})
		case <-ctx.Done():
			return
		}
	}
}

func (k *keeper) check(ctx context.Context) {
	var mended []string
	var problems []problem.Problem
	for _, each := range k.sockets {
		if wasGone, err := each.mend(ctx); err != nil {
			problems = append(problems, problem.OfLostFile(each.Path, err))
		} else if wasGone {
			mended = append(mended, each.Path)
		}
	}
	if time.Now().After(k.retryAt) && !k.isSettled() {
		mended = append(mended, k.keepFiles(ctx)...)
	}
	// A failure is among the problems.
	_ = k.setTraps(ctx, false)
	for _, path := range mended {
		k.Recorder.Alert(path + " was deleted or changed; the controller has put it back")
	}
	if ctx.Err() == nil {
		k.Problems.Set("files", append(problems, k.kept.Problems...)...)
		// The status says if the recorder does not answer, and the next one hears of the problems.
		_, _ = k.Recorder.Report(ctx, k.Problems.All())
	}
}

func (k *keeper) isSettled() bool {
	hasChanged := func(target *handoff.Target) bool { return !target.Server.Holds(k.kept.Programs[target.Server.Name]) }
	return k.kept.Files != nil && len(k.kept.Problems) == 0 && k.kept.Files.Holds() && !slices.ContainsFunc(k.Targets, hasChanged)
}

func (k *keeper) keepFiles(ctx context.Context) (mended []string) {
	keeping := calls.Keeping{Settings: k.settings, Seed: k.Plan.Seed, Stock: k.kept.Stock, IsFirst: k.kept.Files == nil}
	kept, err := child.RunTask(ctx, calls.KeepFiles, keeping)
	if err != nil {
		kept = calls.Kept{Stock: k.kept.Stock, Problems: []problem.Problem{problem.Of("the controller's files", err, "see the log")}}
	}
	if k.kept = kept; !k.isSettled() {
		k.retryAt = time.Now().Add(retryInterval)
	}
	for _, alert := range kept.Alerts {
		k.Recorder.Alert(alert)
	}
	return kept.Mended
}
