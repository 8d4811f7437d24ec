// Package standin answers in a decoy where the server expects its back ends. Production's own are
// out of a decoy's reach. The answering is done outside the decoy, by a helper without privileges.
package standin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/config"
	"kipper/controller/container"
	"kipper/controller/linux"
	"kipper/controller/network"
	"kipper/controller/privsep"
	"kipper/controller/rootfs"
)

const defaultPage = "<!DOCTYPE html>\n<html><head><title></title></head><body></body></html>\n"

// service is one listener's behaviour.
type service struct {
	Address, Protocol string
	Page              []byte
}

// Set is the stand-ins of one server.
type Set struct {
	services []service
	programs []config.Backend
}

// NewSet reads the pages that the back ends name.
func NewSet(backends []config.Backend, readPage func(path string) ([]byte, error)) (*Set, error) {
	set := &Set{}
	for _, backend := range backends {
		if backend.Program != "" {
			set.programs = append(set.programs, backend)
			continue
		}
		page := []byte(defaultPage)
		if backend.Page != "" {
			var err error
			if page, err = readPage(backend.Page); err != nil {
				return nil, err
			}
		}
		set.services = append(set.services, service{backend.Address, backend.Protocol, page})
	}
	return set, nil
}

// Programs are the commands that the admin has named, to run inside each decoy.
func (s *Set) Programs() (commands []string) {
	for _, backend := range s.programs {
		commands = append(commands, backend.Program)
	}
	return commands
}

// ProgramAddresses are the addresses that a decoy needs for those programs to listen on.
func (s *Set) ProgramAddresses() (prefixes []netip.Prefix) {
	for _, backend := range s.programs {
		if address, err := netip.ParseAddrPort(backend.Address); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(address.Addr(), address.Addr().BitLen()))
		}
	}
	return prefixes
}

// Place is the decoy to listen in.
type Place struct {
	Container *container.Container
	Network   *network.Network
}

// Start listens at each address. The stand-ins answer until the result is closed.
func (s *Set) Start(ctx context.Context, helper *privsep.Helper, place Place) (io.Closer, error) {
	var listeners []*os.File
	defer func() { linux.CloseAll(listeners...) }()
	for _, service := range s.services {
		listener, err := place.listen(service.Address)
		if err != nil {
			return nil, fmt.Errorf("the stand-in at %s: %w", service.Address, err)
		}
		listeners = append(listeners, listener)
	}
	conn, err := serveMethod.Open(ctx, helper, s.services, listeners...)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (p Place) listen(address string) (*os.File, error) {
	if tcp, err := netip.ParseAddrPort(address); err == nil {
		return p.Network.Listen(tcp)
	}
	descriptor, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	root := rootfs.Owner{UID: p.Container.Slot.FirstUID(), GID: p.Container.Slot.FirstUID()}
	if err := linux.InRoot(p.Container.Root, func() error {
		return errors.Join(
			rootfs.MkdirAll(filepath.Dir(address), root),
			unix.Bind(descriptor, &unix.SockaddrUnix{Name: address}),
			os.Lchown(address, root.UID, root.GID),
			unix.Listen(descriptor, 128))
	}); err != nil {
		unix.Close(descriptor)
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), address), nil
}
