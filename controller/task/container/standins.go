package container

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/common/rootfs"
	"kipper/controller/task/network"
)

// This file listens in a decoy wherever it would reach a back end, DNS or the world outside.
// The answering is done outside the decoy, by a helper.

// StandIn is where something answers in a decoy, in place of what it cannot reach.
type StandIn struct {
	Address string
	UDP     bool
}

// place is the decoy to listen in.
type place struct {
	slot    plan.Slot
	root    *os.File
	network *network.Network
}

// standIns returns where the helper says what the decoy has tried to reach, and the files of calls.AnswerDecoy.
func (p place) standIns(all []StandIn, pagesDir string, behaviour *os.File) (contacts *os.File, forHelper []*os.File, err error) {
	// A mount of its own, so that ".." leads the helper nowhere.
	pages, err := unix.OpenTree(unix.AT_FDCWD, pagesDir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, nil, fmt.Errorf("opening the stand-ins' pages: %w", err)
	}
	contacts, findings, err := linux.FilePair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	if err != nil {
		return nil, nil, err
	}
	forHelper = []*os.File{findings, os.NewFile(uintptr(pages), "pages"), behaviour}
	for _, standIn := range all {
		listener, err := p.listen(standIn)
		if err != nil {
			return nil, nil, fmt.Errorf("the stand-in at %s: %w", standIn.Address, err)
		}
		forHelper = append(forHelper, listener)
	}
	return contacts, forHelper, nil
}

func (p place) listen(standIn StandIn) (*os.File, error) {
	if endpoint, err := netip.ParseAddrPort(standIn.Address); err == nil && standIn.UDP {
		return p.network.ListenUDP(endpoint)
	} else if err == nil {
		return p.network.Listen(endpoint)
	}
	descriptor, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	root := rootfs.Owner{UID: p.slot.FirstUID(), GID: p.slot.FirstUID()}
	if err := linux.InRoot(p.root, func() error { return listenAt(descriptor, standIn.Address, root) }); err != nil {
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
