package setup

import (
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/config"
	"kipper/controller/common/serverconf"
)

// everyPeer stands for the trust of a server that names no proxy, and so believes anyone.
const everyPeer = "any address"

var comment = regexp.MustCompile(`#.*`)

// trustedPeers returns the peers that the statements trust, as they and their list files write them.
func trustedPeers(all serverconf.Statements, layout *serverconf.Layout) ([]string, error) {
	// lighttpd writes a verdict after each peer.
	peers := slices.DeleteFunc(all.Words(layout.Server.Setup.Trusted...), func(word string) bool { return word == "trust" })
	for _, file := range all.Words(layout.Server.Setup.TrustedLists...) {
		text, err := serverconf.ReadFile(layout.KeyPath(file))
		if err != nil {
			return nil, fmt.Errorf("reading a list of trusted proxies: %w", err)
		}
		peers = append(peers, strings.Fields(comment.ReplaceAllString(string(text), ""))...)
	}
	return peers, nil
}

// asNetworks divides peers into those that Kipper's settings can name, and the rest: host names,
// and prefixes that would cover every client of every site.
func asNetworks(peers []string) (networks, rest []string) {
	for _, peer := range peers {
		var network config.Network
		text := withPrefixLength(peer)
		if network.UnmarshalText([]byte(text)) == nil && network.Bits() > 0 {
			networks = append(networks, text)
		} else {
			rest = append(rest, peer)
		}
	}
	return networks, rest
}

var leadingOctets = regexp.MustCompile(`^\d+(\.\d+){0,2}\.?$`)

// withPrefixLength rewrites Apache's two other forms of a network, 10.1 and 10.1.0.0/255.255.0.0.
func withPrefixLength(peer string) string {
	if leadingOctets.MatchString(peer) {
		start := strings.TrimSuffix(peer, ".")
		octets := strings.Count(start, ".") + 1
		return fmt.Sprintf("%s%s/%d", start, strings.Repeat(".0", 4-octets), 8*octets)
	}
	address, after, _ := strings.Cut(peer, "/")
	if mask, err := netip.ParseAddr(after); err == nil {
		ones, _ := net.IPMask(mask.AsSlice()).Size()
		return fmt.Sprintf("%s/%d", address, ones)
	}
	return peer
}

// addProxies notes whom a site trusts to name its clients, and returns the header that names them.
func (s *Server) addProxies(layout *serverconf.Layout, own serverconf.Statements) (header string, err error) {
	shared := layout.Shared
	from := layout.Server.Setup.ClientFrom(slices.Concat(shared, own))
	if from == "" {
		return "", nil
	}
	// A site's own directives replace the shared ones.
	peers, err := trustedPeers(own, layout)
	if err == nil && len(peers) == 0 {
		peers, err = trustedPeers(shared, layout)
	}
	if err != nil {
		return "", err
	}
	if len(peers) == 0 {
		peers = []string{everyPeer}
	}
	networks, rest := asNetworks(peers)
	if from == serverconf.ProxyProtocol {
		s.Balancers = serverconf.Unique(append(s.Balancers, networks...))
		return "", nil
	}
	s.Proxies = serverconf.Unique(append(s.Proxies, networks...))
	s.UnlistedProxies = serverconf.Unique(append(s.UnlistedProxies, rest...))
	return from, nil
}
