// Package restore brings verified images to life inside a container.
package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/checkpoint-restore/go-criu/v8/rpc"
	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/monitor/criu"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/handoff/redact"
)

const (
	channelFD = criu.FirstExtraFD + iota
	userNamespaceFD
)

// Restorer is a CRIU process that waits inside one fresh container, in its cgroup. It is root on
// the host, and has left before anything of the attacker's runs there.
type Restorer struct {
	// Channel leads to the restored process.
	Channel *net.UnixConn
	// Dir is the directory that it will restore from.
	Dir *os.File

	criu      *criu.Worker
	container *container.Container
}

// Start starts a Restorer for a directory of images, or with nil for an empty one of its own.
func Start(program *criu.Program, target *container.Container, images *os.File) (*Restorer, error) {
	namespaces, err := target.Init.Namespaces("user", "pid", "cgroup", "net", "ipc", "uts", "mnt")
	if err != nil {
		return nil, err
	}
	defer linux.CloseAll(namespaces...)
	channel, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()

	process, err := program.Start(criu.Launch{Namespaces: namespaces[1:], Images: images, Extra: []*os.File{theirs, namespaces[0]}})
	if err != nil {
		channel.Close()
		return nil, err
	}
	restorer := &Restorer{channel, cmp.Or(images, process.Images), process, target}
	if err := target.Adopt(process.PID()); err != nil {
		restorer.Close()
		return nil, err
	}
	return restorer, nil
}

// Ready reports whether it can still restore.
func (r *Restorer) Ready() bool { return r.criu.Waiting() }

// Restore returns the restored process, which stays parked until it is sent Go.
func (r *Restorer) Restore(ctx context.Context, images redact.Verified) (*linux.Process, error) {
	if images.File() != r.Dir {
		return nil, errors.New("the verified images are not this restorer's")
	}
	response, err := r.criu.Do(ctx, rpc.CriuReqType_RESTORE, &rpc.CriuOpts{
		InheritFd: []*rpc.InheritFd{{
			Key: new(fmt.Sprintf("socket:[%d]", images.ChannelInode())), Fd: new(int32(channelFD)),
		}},
		JoinNs: []*rpc.JoinNamespace{{
			Ns: new("user"), NsFile: new(fmt.Sprint("/proc/self/fd/", userNamespaceFD)), ExtraOpt: new("0,0"),
		}},
	})
	if err != nil {
		return nil, err
	}
	select {
	case <-r.criu.Exited():
		return r.container.Orphan(int(response.GetRestore().GetPid()))
	case <-ctx.Done():
		return nil, fmt.Errorf("CRIU did not leave the decoy: %w", context.Cause(ctx))
	}
}

// Close ends CRIU if it is still there, and drops the images.
func (r *Restorer) Close() {
	r.criu.Close()
	r.Channel.Close()
}
