package layer

import (
	"net/netip"

	"kipper/controller/common/config"
	"kipper/controller/common/listing"
	"kipper/controller/task/container"
	"kipper/controller/task/network"
)

// standIns lists what answers in a server's decoys.
func standIns(settings *config.Config, server config.Server, readPage func(path string) ([]byte, error)) (all []listing.StandIn, err error) {
	add := func(standIn listing.StandIn, page string) {
		if page != "" && err == nil {
			standIn.Page, err = readPage(page)
		}
		standIn.HasPage = page != ""
		all = append(all, standIn)
	}
	for _, backend := range server.Backends {
		if backend.Program == "" {
			add(listing.StandIn{Address: backend.Address, Protocol: backend.Protocol}, backend.Page)
		}
	}
	// The decoy's resolv.conf names the first.
	add(listing.StandIn{Address: "127.0.0.53:53", Protocol: listing.DNS}, "")
	for _, everyAddress := range network.Wildcards() {
		add(listing.StandIn{Address: netip.AddrPortFrom(everyAddress, 53).String(), Protocol: listing.DNS}, "")
		for _, port := range settings.Network.Ports {
			standIn := listing.StandIn{Address: netip.AddrPortFrom(everyAddress, uint16(port.Number)).String(), Protocol: listing.OutsideHTTP}
			if !port.HTTP {
				standIn.Protocol, standIn.Page = listing.OutsideBanner, []byte(port.Banner)
			}
			add(standIn, port.Page)
		}
	}
	return all, err
}

// StandIns returns what the helper needs to answer for the server's decoys.
func (r Recipe) StandIns() ([]listing.StandIn, error) {
	return standIns(r.Settings, r.Server.Server, readPage)
}

// Listeners returns where to listen for them, in the same order.
func Listeners(settings *config.Config, server config.Server) (listeners []container.StandIn) {
	all, _ := standIns(settings, server, func(string) ([]byte, error) { return nil, nil })
	for _, each := range all {
		listeners = append(listeners, container.StandIn{Address: each.Address, UDP: each.Protocol == listing.DNS})
	}
	return listeners
}
