package watch

import (
	"context"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
)

// The relay's helper serves every visit, so its calls are opened: one that is late must not retire it.

const maxWhyBytes = 300

// Judge fails if memory, the pages that a decoy is to get, holds somebody else's request already.
func (w *Watcher) Judge(ctx context.Context, ask *wire.Ask, memory *os.File) error {
	call, err := calls.JudgeMemory.Open(ctx, w.helpers.Relay, w.brief(ask), memory)
	if err != nil {
		return err
	}
	defer call.Close()
	deadline, _ := ctx.Deadline()
	_ = call.SetReadDeadline(deadline)
	whose, err := calls.JudgeMemory.Await(call)
	if err != nil {
		return fmt.Errorf("%w: %s", calls.ErrUnfollowed, incident.Shorten(incident.Inert(err.Error()), maxWhyBytes))
	} else if whose != "" {
		return fmt.Errorf("%w: %s", calls.ErrSomebodyElse, incident.Shorten(incident.Inert(whose), maxWhyBytes))
	}
	return nil
}

// relay has the helper carry the connection until it ends, or ctx does. It closes both sockets.
func (v *Visit) relay(ctx context.Context, client, decoy *os.File) calls.Relayed {
	// A helper that is stuck still has the socket, and the client must not wait for it.
	defer client.Close()
	defer unix.Shutdown(int(client.Fd()), unix.SHUT_WR)
	relaying := calls.Relaying{Brief: v.brief, Idle: v.watcher.plan.Decoys.IdleTimeout}
	call, err := calls.Carry.Open(ctx, v.watcher.helpers.Relay, relaying, client, decoy, v.tap)
	linux.CloseAll(decoy, v.tap)
	if err != nil {
		return calls.Relayed{End: err.Error()}
	}
	defer call.Close()
	defer context.AfterFunc(ctx, func() {
		_ = call.CloseWrite()
		_ = call.SetReadDeadline(time.Now().Add(killTimeout))
	})()
	relayed, err := calls.Carry.Await(call)
	if ctx.Err() != nil {
		relayed.End = context.Cause(ctx).Error()
	} else if err != nil {
		relayed.End = calls.ErrUnfollowed.Error() + ": the helper did not answer"
	}
	relayed.End = incident.Shorten(incident.Inert(relayed.End), maxWhyBytes)
	return relayed
}
