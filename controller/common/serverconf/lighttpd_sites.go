package serverconf

import (
	"cmp"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

const lighttpdHost, lighttpdSocket = `$HTTP["host"]`, `$SERVER["socket"]`

func (l *Layout) addLighttpd() {
	// A socket is a site only if it has a document root of its own.
	hasRoot := map[*Statement]bool{}
	for _, root := range l.Statements.Named("server.document-root") {
		hasRoot[root.Block] = true
	}
	l.divide(func(each *Statement) bool { return each.Is(lighttpdHost) || (each.Is(lighttpdSocket) && hasRoot[each]) })
	sockets := l.lighttpdSockets()
	l.Sites = slices.Insert(l.Sites, 0, &Site{Place: l.Files[0]})
	for _, site := range l.Sites {
		var only *Statement
		if len(site.Own) > 0 {
			l.addLighttpdName(site, site.Own[0])
			if only = site.Own[0]; !only.Is(lighttpdSocket) {
				only = only.Within(lighttpdSocket)
			}
		}
		for _, socket := range sockets {
			if only == socket.block || (only == nil && !hasRoot[socket.block]) {
				site.Listens = append(site.Listens, socket.Listen)
			}
		}
		l.describeLighttpdSite(site)
	}
}

type socketBlock struct {
	Listen
	// block is nil for the main socket.
	block *Statement
}

func (l *Layout) lighttpdSockets() (sockets []socketBlock) {
	settings := map[*Statement]Statements{}
	for _, statement := range l.Statements {
		settings[statement.Block] = append(settings[statement.Block], statement)
	}
	top := settings[nil]
	add := func(block *Statement, address netip.AddrPort) {
		// lighttpd expects a PROXY line only from the peers that it trusts.
		isBalanced := settings[block].Last("extforward.hap-PROXY", top.Last("extforward.hap-PROXY", "")) == "enable" &&
			slices.Contains(l.Statements.Words("extforward.forwarder"), "all")
		sockets = append(sockets, socketBlock{Listen{address, settings[block].Last("ssl.engine", "") == "enable", isBalanced}, block})
	}
	if address, understood := endpoint(withPort(top.Last("server.bind", ""), top.Last("server.port", "80")), 80); understood {
		add(nil, address)
	}
	for _, block := range l.Statements.Named(lighttpdSocket) {
		if address, understood := endpoint(block.Last(), 80); understood && block.Words[1] == "==" {
			add(block, address)
		}
	}
	return sockets
}

// optionalPart is what a pattern for hosts usually has around a name: anchors, and a choice of a "www." or a port.
var optionalPart = regexp.MustCompile(`\([^()]*\)\?|\(\^\|[^()]*\)|\([^()]*\|\$\)|[\^$\\]`)

func (l *Layout) addLighttpdName(site *Site, condition *Statement) {
	if !condition.Is(lighttpdHost) {
		return
	}
	switch name, _, _ := strings.Cut(condition.Last(), ":"); condition.Word(1) {
	case "==", "=^", "=$":
		site.addNames(name)
	case "=~":
		site.addNames(optionalPart.ReplaceAllString(condition.Last(), ""))
	}
	if len(site.Names) == 0 {
		l.doubt(condition, "a site's name is a pattern; list its front page in `start`")
	}
}

func (l *Layout) describeLighttpdSite(site *Site) {
	for _, root := range l.Inherited(site, "server.document-root") {
		l.addMount(site, "/", root.Last())
	}
	for _, alias := range l.Inherited(site, "alias.url") {
		l.addMount(site, alias.Words[1], alias.Last())
	}
	for _, statement := range l.Inherited(site, "simple-vhost.server-root", "evhost.path-pattern") {
		l.doubt(statement, varyingFolder)
	}
	site.Indexes = l.Inherited(site, "index-file.names", "server.indexfiles").Words("index-file.names", "server.indexfiles")
	site.ErrorPages = l.Inherited(site, "server.error-handler-404").Words("server.error-handler-404")
	for _, statement := range l.Inherited(site, "scgi.server", "ajp13.server") {
		l.doubt(statement, otherProtocol)
	}
	l.addLighttpdBackends(site, "proxy.server", "http")
	l.addLighttpdBackends(site, "fastcgi.server", "fastcgi")
}

func (l *Layout) addLighttpdBackends(site *Site, setting, protocol string) {
	var lists Statements
	options := map[*Statement]map[string]string{}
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
			site.Backends = append(site.Backends, Backend{Address: address, Protocol: protocol})
		}
	}
}
