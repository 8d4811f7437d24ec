package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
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

// newTap returns the socket on which the traffic helper follows a conversation.
func (v *Visit) newTap(conversation calls.Conversation, memory ...*os.File) (*os.File, error) {
	tap, tapped, err := linux.FilePair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer tapped.Close()
	told, _ := json.Marshal(conversation)
	v.miss(calls.NoConversation, linux.Post(v.conversations, told, append([]*os.File{tapped}, memory...)...))
	return tap, nil
}

// Carry has the helper relay a connection until it ends, or ctx does, and says why it ended. It closes both
// sockets, and the connection's memory.
func (v *Visit) Carry(ctx context.Context, ask *wire.Ask, conversation calls.Conversation, client, decoy, memory *os.File) (end string) {
	// A helper that is stuck still has the socket, and the client must not wait for it.
	defer client.Close()
	defer unix.Shutdown(int(client.Fd()), unix.SHUT_WR)
	conversation.Brief = v.watcher.brief(ask)
	var call *net.UnixConn
	tap, err := v.newTap(conversation, memory)
	if err == nil {
		relaying := calls.Relaying{Brief: conversation.Brief, Idle: v.watcher.plan.Decoys.IdleTimeout}
		call, err = calls.Carry.Open(ctx, v.watcher.helpers.Relay, relaying, append([]*os.File{client, decoy, tap}, v.marksSignals...)...)
	}
	if linux.CloseAll(decoy, tap, memory); err != nil {
		return err.Error()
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
	v.count(relayed)
	return incident.Shorten(incident.Inert(relayed.End), maxWhyBytes)
}

func (v *Visit) count(relayed calls.Relayed) {
	v.fromClient.Add(relayed.FromClient)
	v.toClient.Add(relayed.ToClient)
}
