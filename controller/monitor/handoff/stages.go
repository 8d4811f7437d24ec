package handoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"

	"kipper/controller/common/calls"
	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/confine"
)

// pagesName is CRIU's name for the image of a process's memory.
const pagesName = "pages-1.img"

// awaitChild reads the worker's Released and its child's Parked, which come in either order.
func (h *handoff) awaitChild(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { h.caller.conn.Close() })()
	for h.released == nil || h.parked == nil {
		request, datagram, err := wire.Receive(h.caller.conn, wire.MaxMessageBytes)
		switch {
		case err != nil && h.released == nil:
			return errNotReleased
		case err != nil:
			return errors.New("the worker's child ended or stalled before it had parked")
		case request.GetReleased() != nil && h.released == nil:
			err = h.takeConnection(request.GetReleased(), datagram)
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
	// If the controller dies from here on, the next one finds this and records the failure. It is not
	// stored earlier, as that would take the processor from the worker, whose other clients are waiting.
	h.record.Outcome = incident.Pending
	h.Recorder.Add(h.record)
	select {
	case <-h.worker.loaded:
	case <-ctx.Done():
		return fmt.Errorf("the worker's baseline is not ready: %w", ctx.Err())
	}
	if hindrance := h.ofEntry(h.worker); hindrance != nil {
		return hindrance
	}
	server := h.caller.target.Server
	job := calls.Redaction{
		Keep: h.parked.Keep, WordAddress: h.parked.WordAddress, Policy: confine.Policy(server, h.worker.files, h.Plan),
	}
	h.images, err = h.Redaction.Begin(h.Plan.Deadlines.Stage, h.worker.baseline, h.manifest, job, h.decoy.Restorer.Dir())
	if err != nil {
		return err
	}
	equipped := make(chan error)
	go func() { equipped <- h.equip(ctx) }()
	raw, err := h.caller.target.Dumper.Dump(ctx, h.child, server, h.worker.files)
	if err == nil {
		h.raw = &raw
	}
	if err = cmp.Or(err, <-equipped); err != nil {
		h.images.Abandon()
	}
	return err
}

// equip gives the decoy its connection and that one's files, while the dump runs.
func (h *handoff) equip(ctx context.Context) error {
	h.decoy.Expect(h.source)
	if err := h.decoy.Match(ctx, h.worker.files); err != nil {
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

func (h *handoff) redact(ctx context.Context) error {
	return h.images.Redact(ctx, *h.raw)
}

func (h *handoff) verify(ctx context.Context) (err error) {
	if h.Options.Inspect != nil {
		h.Options.Inspect(Inspection{h.raw.Dir(), h.decoy.Restorer.Dir(), h.decoy.Container.Root, h.manifest, h.decoy.Listing()})
	}
	images := linux.PathOf(h.decoy.Restorer.Dir())
	if h.memory, err = os.Open(filepath.Join(images, pagesName)); err != nil {
		h.images.Abandon()
		return err
	}
	judged := make(chan error)
	go func() { judged <- h.Watcher.Judge(ctx, h.ask, h.memory) }()
	h.verified, err = h.images.Verify(ctx)
	if err = cmp.Or(err, <-judged); err != nil || h.Options.KeepImages == "" {
		return err
	}
	kept := filepath.Join(h.Options.KeepImages, h.record.ID)
	if err := os.MkdirAll(kept, 0o700); err != nil {
		return err
	}
	return os.CopyFS(kept, os.DirFS(images))
}

func (h *handoff) restore(ctx context.Context) (err error) {
	prepared := make(chan error)
	go func() {
		var err error
		h.visit, err = h.Watcher.Prepare(h.decoy, h.record.Attempt, h.ask, h.memory)
		prepared <- err
	}()
	h.restored, err = h.decoy.Restorer.Restore(ctx, h.verified)
	return cmp.Or(err, <-prepared)
}

// confine lets the restored process go on, once it is seen to be confined.
func (h *handoff) confine(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := confine.Check(h.restored, h.decoy.Container, h.caller.target.Server); err != nil {
		if h.restored.Alive() {
			h.record.Unsafe = true
		}
		return err
	}
	if err := h.decoy.Welcome(ctx, h.worker.files); err != nil {
		slog.Warn("cannot give a visitor their files back", "incident", h.record.ID, "error", err)
	}
	// The watch starts only now, as the opens before this were not the visitor's.
	h.visit.Attach()
	fault.Reached("go")
	message := &wire.Go{DisabledPatches: h.caller.target.Server.DisabledPatches, Confined: true}
	return wire.Send(h.decoy.Restorer.Channel, message, h.forDecoy...)
}
