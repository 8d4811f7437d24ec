package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/confine"
)

// park waits for the worker to let go of the connection, and for a checkpoint's child to park.
func (h *handoff) park(ctx context.Context) error {
	return h.receiveUntil(ctx, func() bool { return h.released != nil && (h.prepared || h.parked != nil) })
}

// receiveUntil reads the worker's message and its child's, which come in either order. A difference is taken
// from whoever holds the worker's socket, as the worker itself may have ended by then.
func (h *handoff) receiveUntil(ctx context.Context, done func() bool) error {
	defer context.AfterFunc(ctx, func() { h.caller.conn.Close() })()
	for !done() {
		request, datagram, err := wire.Receive(h.caller.conn, wire.MaxMessageBytes)
		switch {
		case err != nil && h.released == nil:
			return errNotReleased
		case err != nil:
			return errors.New("the worker's child ended or stalled before it had parked")
		case request.GetReleased() != nil && h.released == nil:
			err = h.takeConnection(request.GetReleased(), datagram)
		case request.GetCaptured() != nil && h.captured == nil && len(datagram.Files) == 1:
			h.captured = datagram.Files
		case request.GetParked() != nil && h.parked == nil && len(datagram.Files) == 0:
			h.parked = request.GetParked()
			h.child, err = h.caller.worker.Child(datagram.Sender)
		default:
			linux.CloseAll(datagram.Files...)
			err = errors.New("the worker sent a message out of turn")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *handoff) takeConnection(released *wire.Released, datagram linux.Datagram) error {
	h.released, h.ownFiles = released, datagram.Files
	if datagram.Sender != h.caller.worker.PID || len(datagram.Files) != 1+len(released.Files) {
		return errors.New("the connection did not come from the worker, with one descriptor for each file")
	}
	h.client, h.ownFiles = datagram.Files[0], datagram.Files[1:]
	// Admission went by the worker's word; this is the kernel's.
	client, err := linux.TCPPeer(h.client)
	if errors.Is(err, syscall.ENOTCONN) {
		return errClientGone
	} else if err != nil {
		return fmt.Errorf("the client's socket: %w", err)
	}
	if client.Unmap() != wire.Address(h.ask.Peer).Addr().Unmap() {
		return errors.New("the socket is not that of the admitted client")
	}
	return nil
}

func (h *handoff) dump(ctx context.Context) (err error) {
	// If the controller dies once this is stored, the next one records the failure.
	pending := h.record
	pending.Outcome = incident.Pending
	if h.isFirst {
		h.pending = time.AfterFunc(pendingAfter, func() { h.Recorder.Add(pending) })
	}
	select {
	case <-h.generation.loaded:
	case <-ctx.Done():
		return fmt.Errorf("the worker's baseline is not ready: %w", ctx.Err())
	}
	if hindrance := h.ofGeneration(h.generation); hindrance != nil {
		return hindrance
	}
	if h.prepared {
		return cmp.Or(h.equip(ctx), h.receiveUntil(ctx, func() bool { return h.captured != nil }))
	}
	equipped := make(chan error)
	go func() { equipped <- cmp.Or(h.decoy.DropTemplate(ctx), h.equip(ctx)) }()
	raw, err := h.caller.target.Dumper.Dump(ctx, h.child, h.caller.target.Server, h.generation.files)
	if err == nil {
		h.raw = &raw
	}
	return cmp.Or(err, <-equipped)
}

// equip gives the decoy its connection and that one's files, while the dump runs.
func (h *handoff) equip(ctx context.Context) error {
	if !h.isFirst {
		ours, theirs, err := h.decoy.ConnectAgain()
		h.decoyEnd, h.forDecoy = ours, []*os.File{theirs}
		return err
	}
	h.decoy.Expect(h.Source)
	if err := h.decoy.Match(ctx, h.generation.files); err != nil {
		return err
	}
	ours, theirs, err := h.decoy.Connect(ctx, wire.Address(h.ask.Peer), wire.Address(h.ask.Local))
	if err != nil {
		return err
	}
	var paths [][]byte
	for _, file := range h.released.Files {
		paths = append(paths, file.Path)
	}
	copied, err := h.decoy.CopyIn(ctx, h.ownFiles, paths)
	h.decoyEnd, h.forDecoy = ours, append([]*os.File{theirs}, copied...)
	return err
}

func (h *handoff) redact(ctx context.Context) (err error) {
	g := h.generation
	if h.prepared {
		if h.memory, err = linux.Memfd("difference"); err == nil {
			h.redacted, err = h.Redaction.Difference(ctx, g.baseline, h.captured[0], h.memory)
		}
		return err
	}
	job := calls.Redaction{Parked: h.parked, Policy: confine.Policy(h.caller.target.Server, g.files, h.Plan)}
	if h.redacted, err = h.Redaction.Images(ctx, g.baseline, job, *h.raw, h.decoy.Restorer.Dir, h.captured...); err == nil {
		h.memory, err = os.Open(filepath.Join(linux.PathOf(h.redacted.File()), calls.PagesName))
	}
	return err
}

func (h *handoff) verify(ctx context.Context) (err error) {
	if h.Options.Inspect != nil {
		h.Options.Inspect(Inspection{h.raw.Dir(), h.redacted.File(), h.decoy.Container.Root, h.generation.manifest, h.decoy.Listing()})
	}
	judged := make(chan error)
	go func() { judged <- h.Watcher.Judge(ctx, h.ask, h.memory) }()
	h.verified, err = h.Redaction.Verify(ctx, h.redacted)
	if err = cmp.Or(err, <-judged); err != nil {
		return err
	}
	images := []*os.File{h.verified.File()}
	if h.prepared && h.isFirst {
		images = append(images, h.decoy.Template.File())
	}
	return h.lease.keepImages(ctx, images...)
}

func (h *handoff) channel() *net.UnixConn { return cmp.Or(h.copy, h.decoy.Restorer.Channel) }

func (h *handoff) restore(ctx context.Context) (err error) {
	if h.prepared {
		return linux.Send(h.channel(), []byte{0}, h.verified.File())
	}
	h.decoy.Process, err = h.decoy.Restorer.Restore(ctx, h.verified)
	return err
}

// confine lets the restored process go on, once it is seen to be confined. A template has been already.
func (h *handoff) confine(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if !h.prepared {
		if err := confine.Check(h.decoy.Process, h.decoy.Container, h.caller.target.Server); err != nil {
			h.record.Unsafe = h.decoy.Process.Alive()
			return err
		}
	}
	if h.isFirst {
		h.lease.welcome(ctx, h.generation.files)
	}
	fault.Reached("go")
	message := &wire.Go{DisabledPatches: h.caller.target.Server.DisabledPatches, Confined: true}
	return wire.Send(h.channel(), message, h.forDecoy...)
}
