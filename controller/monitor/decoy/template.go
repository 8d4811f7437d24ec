package decoy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"kipper/controller/common/fault"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/monitor/handoff/confine"
	"kipper/controller/monitor/handoff/redact"
	"kipper/controller/monitor/handoff/restore"
)

// Template is a generation's parked process, as images.
type Template struct {
	redact.Verified
	// Spawns means that its adapter can replay lent requests.
	Spawns      bool
	Honeytokens []string
}

// prime restores the pool's template, and has it get ready once it is seen to be confined. Without a
// template, a CRIU waits in the decoy instead.
func (d *Decoy) prime(ctx context.Context) (err error) {
	p := d.pool
	p.priming.Lock()
	defer p.priming.Unlock()
	if d.builtFor = p.template; p.template == nil || len(d.libraries.lacks(p.expected)) > 0 {
		d.Restorer, err = restore.Start(p.CRIU, d.Container, nil)
		return err
	}
	d.Template = p.template
	if d.Restorer, err = restore.Start(p.CRIU, d.Container, d.Template.File()); err != nil {
		return err
	}
	if d.Process, err = d.Restorer.Restore(ctx, d.Template.Verified); err != nil {
		return fmt.Errorf("restoring the template: %w", err)
	}
	fault.Reached("template")
	if err := confine.Check(d.Process, d.Container, p.server); err != nil {
		return err
	}
	channel := d.Restorer.Channel
	defer context.AfterFunc(ctx, func() { channel.Close() })()
	var forSpawner []*os.File
	if d.Template.Spawns {
		var theirs *os.File
		if d.Spawner, theirs, err = d.network.OneWayPair(); err != nil {
			return err
		}
		defer theirs.Close()
		forSpawner = append(forSpawner, theirs)
	}
	// If this fails, no answer comes either.
	_ = linux.Send(channel, []byte{0}, forSpawner...)
	if _, err := linux.Receive(channel, 1); err != nil {
		return fmt.Errorf("the restored template did not get ready; decoys.memory_mb may be too low: %w", err)
	}
	return nil
}

// Spawn returns the channel to a new copy of the template.
func (d *Decoy) Spawn() (channel *net.UnixConn, err error) {
	err = d.network.InGateway(func() (err error) {
		channel, err = wire.Spawn(d.Spawner)
		return err
	})
	return channel, err
}

// DropTemplate makes room for a checkpoint, of a worker whose baseline is not the template's.
func (d *Decoy) DropTemplate(ctx context.Context) (err error) {
	if d.Template == nil {
		return nil
	}
	d.Process.Kill()
	deadline, _ := ctx.Deadline()
	if !d.Process.Wait(deadline) {
		return errors.New("the decoy's template did not end")
	}
	d.Process.Close()
	d.Restorer.Close()
	d.Template, d.Process = nil, nil
	d.Restorer, err = restore.Start(d.pool.CRIU, d.Container, nil)
	return err
}
