package lighttpd

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

const hostCondition, socketCondition = `$HTTP["host"]`, `$SERVER["socket"]`

func addSites(l *serverconf.Layout) {
	// A socket is a site only if it has a document root of its own.
	hasRoot := map[*serverconf.Statement]bool{}
	for _, root := range l.Statements.Named("server.document-root") {
		hasRoot[root.Block] = true
	}
	l.Divide(func(each *serverconf.Statement) bool {
		return each.Is(hostCondition) || (each.Is(socketCondition) && hasRoot[each])
	})
	sockets := findSockets(l)
	l.Sites = slices.Insert(l.Sites, 0, &serverconf.Site{Place: l.Files[0]})
	for _, site := range l.Sites {
		var only *serverconf.Statement
		if len(site.Own) > 0 {
			addName(l, site, site.Own[0])
			only = site.Own[0]
			if !only.Is(socketCondition) {
				only = only.Within(socketCondition)
			}
		}
		for _, socket := range sockets {
			if only == socket.block || (only == nil && !hasRoot[socket.block]) {
				site.Listens = append(site.Listens, socket.Listen)
			}
		}
		describeSite(l, site)
	}
}

type socketBlock struct {
	serverconf.Listen
	// block is nil for the main socket.
	block *serverconf.Statement
}

func findSockets(l *serverconf.Layout) (sockets []socketBlock) {
	settings := map[*serverconf.Statement]serverconf.Statements{}
	for _, statement := range l.Statements {
		settings[statement.Block] = append(settings[statement.Block], statement)
	}
	top := settings[nil]
	add := func(block *serverconf.Statement, address netip.AddrPort) {
		// lighttpd expects a PROXY line only from the peers that it trusts.
		isBalanced := settings[block].Last("extforward.hap-PROXY", top.Last("extforward.hap-PROXY", "")) == "enable" &&
			slices.Contains(l.Statements.Words("extforward.forwarder"), "all")
		isTLS := settings[block].Last("ssl.engine", "") == "enable"
		sockets = append(sockets, socketBlock{serverconf.Listen{AddrPort: address, TLS: isTLS, ProxyProtocol: isBalanced}, block})
	}
	if address, understood := serverconf.Endpoint(serverconf.WithPort(top.Last("server.bind", ""), top.Last("server.port", "80")), 80); understood {
		add(nil, address)
	}
	for _, block := range l.Statements.Named(socketCondition) {
		if address, understood := serverconf.Endpoint(block.Last(), 80); understood && block.Words[1] == "==" {
			add(block, address)
		}
	}
	return sockets
}

// optionalPart is what a pattern for hosts usually has around a name: anchors, and a choice of a "www." or a port.
var optionalPart = regexp.MustCompile(`\([^()]*\)\?|\(\^\|[^()]*\)|\([^()]*\|\$\)|[\^$\\]`)

func addName(l *serverconf.Layout, site *serverconf.Site, condition *serverconf.Statement) {
	if !condition.Is(hostCondition) {
		return
	}
	switch name, _, _ := strings.Cut(condition.Last(), ":"); condition.Word(1) {
	case "==", "=^", "=$":
		site.AddNames(name)
	case "=~":
		site.AddNames(optionalPart.ReplaceAllString(condition.Last(), ""))
	}
	if len(site.Names) == 0 {
		l.Doubt(condition, "a site's name is a pattern; list its front page in `start`")
	}
}

func describeSite(l *serverconf.Layout, site *serverconf.Site) {
	for _, root := range l.Inherited(site, "server.document-root") {
		l.AddMount(site, "/", root.Last())
	}
	for _, alias := range l.Inherited(site, "alias.url") {
		l.AddMount(site, alias.Words[1], alias.Last())
	}
	for _, statement := range l.Inherited(site, "simple-vhost.server-root", "evhost.path-pattern") {
		l.Doubt(statement, serverconf.VaryingFolder)
	}
	site.Indexes = l.Inherited(site, "index-file.names", "server.indexfiles").Words("index-file.names", "server.indexfiles")
	site.ErrorPages = l.Inherited(site, "server.error-handler-404").Words("server.error-handler-404")
	for _, statement := range l.Inherited(site, "scgi.server", "ajp13.server") {
		l.Doubt(statement, serverconf.OtherProtocol)
	}
	addBackends(l, site, "proxy.server", "http")
	addBackends(l, site, "fastcgi.server", "fastcgi")
}

func addBackends(l *serverconf.Layout, site *serverconf.Site, setting, protocol string) {
	var lists serverconf.Statements
	options := map[*serverconf.Statement]map[string]string{}
	for _, entry := range l.Inherited(site, setting) {
		if options[entry.Block] == nil {
			lists, options[entry.Block] = append(lists, entry.Block), map[string]string{}
		}
		options[entry.Block][entry.Words[1]] = entry.Word(2)
	}
	for _, list := range lists {
		each := options[list]
		address := each["socket"]
		if each["port"] != "" {
			address = net.JoinHostPort(cmp.Or(each["host"], "127.0.0.1"), each["port"])
		} else if address != "" && each["bin-path"] != "" {
			// lighttpd numbers the sockets of the programs that it starts itself.
			address += "-0"
		}
		if address != "" {
			site.Backends = append(site.Backends, serverconf.Backend{Address: address, Protocol: protocol})
		}
	}
}
