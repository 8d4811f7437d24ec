package handoff

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"kipper/controller/common/evidence"
	"kipper/controller/common/fault"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/confine"
)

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

func (h *handoff) takeConnection(released *wire.Released, datagram linux.Datagram) (err error) {
	h.released, h.ownFiles = released, datagram.Files
	if datagram.Sender != h.caller.worker.PID || len(datagram.Files) != 1+len(released.Files) {
		return errors.New("the connection did not come from the worker, with one descriptor for each file")
	}
	h.ownFiles = datagram.Files[1:]
	if h.client, err = linux.Conn[*net.TCPConn](datagram.Files[0]); err != nil {
		return fmt.Errorf("the client's socket: %w", err)
	}
	// Admission went by the worker's word; this is the kernel's.
	peer, _ := h.client.RemoteAddr().(*net.TCPAddr)
	if peer == nil {
		return errClientGone
	}
	if peer.AddrPort().Addr().Unmap().WithZone("") != wire.Address(h.ask.Peer).Addr().Unmap() {
		return errors.New("the socket is not that of the admitted client")
	}
	return nil
}

func (h *handoff) dump(ctx context.Context) (err error) {
	// Not earlier: writing it would compete with the worker, whose other clients are waiting.
	h.record.Outcome = incident.Pending
	h.Recorder.Add(evidence.Change{Incident: &h.record})
	select {
	case <-h.worker.loaded:
	case <-ctx.Done():
		return fmt.Errorf("the worker's baseline is not ready: %w", ctx.Err())
	}
	if hindrance := h.ofEntry(h.worker); hindrance != nil {
		return hindrance
	}
	policy := confine.Policy(h.caller.target.Server, h.worker.files)
	h.screening = h.Screen.Begin(h.Config.Deadlines.Stage.Duration, h.worker.baseline, h.parked, policy, h.decoy.Restorer.Dir())
	defer func() {
		if err != nil {
			h.screening.Abandon()
		}
	}()
	h.furnishing.Go(func() { h.furnished = h.furnish(ctx) })
	raw, err := h.caller.target.Dumper.Dump(ctx, h.child, h.caller.target.Server, h.worker.files)
	if err != nil {
		return err
	}
	h.raw = &raw
	h.furnishing.Wait()
	return h.furnished
}

// furnish readies the decoy while the dump runs.
func (h *handoff) furnish(ctx context.Context) error {
	if err := h.decoy.Match(h.worker.files); err != nil {
		return err
	}
	ours, theirs, err := h.decoy.Network.Connect(ctx, wire.Address(h.ask.Peer), wire.Address(h.ask.Local))
	if err != nil {
		return err
	}
	h.decoyEnd, h.forDecoy = ours, []*os.File{theirs}
	for i, file := range h.ownFiles {
		copied, err := h.decoy.CopyIn(file, string(h.released.Files[i].Path))
		if err != nil {
			return err
		}
		h.forDecoy = append(h.forDecoy, copied)
	}
	return nil
}

func (h *handoff) redact(ctx context.Context) error {
	return h.screening.Redact(ctx, *h.raw)
}

func (h *handoff) verify(ctx context.Context) (err error) {
	if h.Options.Inspect != nil {
		h.Options.Inspect(Inspection{h.raw.Dir(), h.decoy.Restorer.Dir(), h.decoy.Container.Root, h.worker.baseline.Secrets(), h.decoy.Built()})
	}
	if h.verified, err = h.screening.Verify(ctx); err != nil {
		return err
	}
	if h.guard, err = h.Gatherer.Guard(ctx, h.record, h.ask, h.verifiedPages()); err != nil || h.Options.KeepImages == "" {
		return err
	}
	kept := filepath.Join(h.Options.KeepImages, h.record.ID)
	return errors.Join(os.MkdirAll(kept, 0o700), os.CopyFS(kept, os.DirFS(linux.PathOf(h.verified.Dir()))))
}

func (h *handoff) restore(ctx context.Context) (err error) {
	h.restored, err = h.decoy.Restorer.Restore(ctx, h.verified)
	return err
}

// confine lets the restored process go on, once it is seen to be confined.
func (h *handoff) confine(ctx context.Context) error {
	if err := errors.Join(confine.Check(h.restored, h.decoy.Container, h.caller.target.Server), ctx.Err()); err != nil {
		return err
	}
	if err := h.decoy.Welcome(h.source, h.worker.files); err != nil {
		slog.Warn("cannot give a visitor their files back", "incident", h.record.ID, "error", err)
	}
	fault.Reached("go")
	message := &wire.Go{DisabledPatches: h.Gate.Disabled(h.record.Server), Confined: true}
	return wire.Send(h.decoy.Restorer.Channel, message, h.forDecoy...)
}
