// Package fakenet answers for all that a decoy cannot reach: the server's back ends, DNS, and
// chosen ports of every address. The answering is done outside the decoy, by a helper without privileges.
package fakenet

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
	"kipper/controller/common/rootfs"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/decoy/network"
)

const emptyPage = "<!DOCTYPE html>\n<html><head><title></title></head><body></body></html>\n"

// Protocols beside those of back ends.
const (
	outsideHTTP   = "outside-http"
	outsideBanner = "outside-banner"
	dns           = "dns"
)

// service is one listener's behaviour.
type service struct {
	Address, Protocol string
	// Page is nil for a back end that the admin has given none.
	Page []byte
	// pages is the folder of the snapshot's pages. Only the helper has it.
	pages *os.File
}

// Set is the stand-ins of one server.
type Set struct {
	services []service
	programs []config.Backend
}

// NewSet reads the pages that the back ends name.
func NewSet(backends []config.Backend, ports []config.Port, readPage func(path string) ([]byte, error)) (_ *Set, err error) {
	set := &Set{}
	for _, backend := range backends {
		if backend.Program != "" {
			set.programs = append(set.programs, backend)
			continue
		}
		next := service{Address: backend.Address, Protocol: backend.Protocol}
		if backend.Page != "" {
			if next.Page, err = readPage(backend.Page); err != nil {
				return nil, err
			}
		}
		set.services = append(set.services, next)
	}

	// The decoy's resolv.conf names the first.
	set.services = append(set.services, service{Address: "127.0.0.53:53", Protocol: dns})
	for _, everyAddress := range network.Wildcards() {
		set.services = append(set.services, service{Address: netip.AddrPortFrom(everyAddress, 53).String(), Protocol: dns})
		for _, port := range ports {
			page := []byte(port.Banner)
			if port.Page != "" {
				if page, err = readPage(port.Page); err != nil {
					return nil, err
				}
			}
			protocol := outsideBanner
			if port.HTTP {
				protocol = outsideHTTP
			}
			set.services = append(set.services, service{Address: netip.AddrPortFrom(everyAddress, uint16(port.Number)).String(), Protocol: protocol, Page: page})
		}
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
	// Pages is the folder of its snapshot's pages, on the host.
	Pages string
}

// Start listens at each address. The stand-ins answer until the result is closed.
func (s *Set) Start(ctx context.Context, helper *privsep.Helper, place Place) (*Running, error) {
	var listeners []*os.File
	defer func() { linux.CloseAll(listeners...) }()
	for _, service := range s.services {
		listener, err := place.listen(service)
		if err != nil {
			return nil, fmt.Errorf("the stand-in at %s: %w", service.Address, err)
		}
		listeners = append(listeners, listener)
	}
	// A mount of its own, so that ".." leads the helper nowhere.
	tree, err := unix.OpenTree(unix.AT_FDCWD, place.Pages, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("opening the stand-ins' pages: %w", err)
	}
	pages := os.NewFile(uintptr(tree), "pages")
	defer pages.Close()
	conn, err := serveMethod.Open(ctx, helper, s.services, append(listeners, pages)...)
	if err != nil {
		return nil, err
	}
	running := &Running{helper: conn, ended: make(chan struct{})}
	go running.collect()
	return running, nil
}

func (p Place) listen(service service) (*os.File, error) {
	address := service.Address
	if endpoint, err := netip.ParseAddrPort(address); err == nil && service.Protocol == dns {
		return p.Network.ListenUDP(endpoint)
	} else if err == nil {
		return p.Network.Listen(endpoint)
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
			unix.Listen(descriptor, network.Backlog))
	}); err != nil {
		unix.Close(descriptor)
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), address), nil
}
