// Package standin listens in a decoy wherever it would reach a back end, DNS or the world outside.
// The answering is done outside the decoy, by a helper.
package standin

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/rootfs"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/decoy/network"
)

// Place is the decoy to listen in.
type Place struct {
	Container *container.Container
	Network   *network.Network
	// Pages is the folder of its snapshot's pages, on the host, and Behaviour its layer's file of stand-ins.
	Pages     string
	Behaviour *os.File
}

// Running is one decoy's stand-ins.
type Running struct {
	// Contacts is where the helper says what the decoy has tried to reach.
	Contacts *os.File
	call     *net.UnixConn
}

// Start listens at each address. The stand-ins answer until Stop.
func Start(ctx context.Context, helper ipc.Peer, standIns []plan.StandIn, place Place) (*Running, error) {
	// A mount of its own, so that ".." leads the helper nowhere.
	tree, err := unix.OpenTree(unix.AT_FDCWD, place.Pages, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("opening the stand-ins' pages: %w", err)
	}
	pages := os.NewFile(uintptr(tree), "pages")
	defer pages.Close()
	contacts, findings, err := linux.FilePair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	if err != nil {
		return nil, err
	}
	defer findings.Close()
	files := []*os.File{findings, pages, place.Behaviour}
	for _, standIn := range standIns {
		listener, err := place.listen(standIn)
		if err != nil {
			contacts.Close()
			return nil, fmt.Errorf("the stand-in at %s: %w", standIn.Address, err)
		}
		defer listener.Close()
		files = append(files, listener)
	}
	call, err := calls.AnswerDecoy.Open(ctx, helper, ipc.None{}, files...)
	if err != nil {
		contacts.Close()
		return nil, err
	}
	return &Running{contacts, call}, nil
}

func (p Place) listen(standIn plan.StandIn) (*os.File, error) {
	if endpoint, err := netip.ParseAddrPort(standIn.Address); err == nil && standIn.UDP {
		return p.Network.ListenUDP(endpoint)
	} else if err == nil {
		return p.Network.Listen(endpoint)
	}
	descriptor, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	root := rootfs.Owner{UID: p.Container.Slot.FirstUID(), GID: p.Container.Slot.FirstUID()}
	if err := linux.InRoot(p.Container.Root, func() error { return listenAt(descriptor, standIn.Address, root) }); err != nil {
		unix.Close(descriptor)
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), standIn.Address), nil
}

func listenAt(socket int, path string, owner rootfs.Owner) error {
	if err := rootfs.MkdirAll(filepath.Dir(path), owner); err != nil {
		return err
	}
	if err := unix.Bind(socket, &unix.SockaddrUnix{Name: path}); err != nil {
		return err
	}
	if err := os.Lchown(path, owner.UID, owner.GID); err != nil {
		return err
	}
	return unix.Listen(socket, network.Backlog)
}

// Serving reports whether the helper is still there to answer.
func (r *Running) Serving() bool { return !linux.HasHungUp(r.call) }

// Stop has the helper report its last contacts, and end that stream.
func (r *Running) Stop() { r.call.Close() }
