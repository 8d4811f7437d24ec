package apache

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

var serverName = regexp.MustCompile(`^(?:\w+://)?([^:]*)`)

func addSites(l *serverconf.Layout) {
	l.Divide(func(each *serverconf.Statement) bool { return each.Is("VirtualHost") })
	var ports []netip.AddrPort
	for _, listen := range l.Shared.Named("Listen") {
		if address, understood := serverconf.Endpoint(listen.Words[1], 80); understood {
			ports = append(ports, address)
		} else {
			l.Doubt(listen, serverconf.NamedListener)
		}
	}
	// The main server answers wherever no virtual host does.
	main, left := &serverconf.Site{Place: l.Files[0]}, slices.Clone(ports)
	for _, site := range l.Sites {
		for _, address := range addressesOf(l, site.Own[0], ports) {
			addListen(l, site, address)
			left = slices.DeleteFunc(left, func(port netip.AddrPort) bool { return port == address })
		}
	}
	for _, address := range left {
		addListen(l, main, address)
	}
	if len(left) > 0 || len(l.Sites) == 0 {
		l.Sites = slices.Insert(l.Sites, 0, main)
	}
	for _, site := range l.Sites {
		describeSite(l, site)
	}
}

// addressesOf are those of the listening addresses that a <VirtualHost> takes.
func addressesOf(l *serverconf.Layout, host *serverconf.Statement, ports []netip.AddrPort) (addresses []netip.AddrPort) {
	for _, word := range host.Words[1:] {
		wanted, understood := serverconf.Endpoint(word, 0)
		if !understood {
			l.Doubt(host, "it is at a name, not an address")
			continue
		}
		for _, port := range ports {
			switch {
			case wanted.Port() != 0 && wanted.Port() != port.Port():
			case wanted.Addr().IsUnspecified():
				addresses = append(addresses, port)
			case port.Addr().IsUnspecified() || port.Addr() == wanted.Addr():
				addresses = append(addresses, netip.AddrPortFrom(wanted.Addr(), port.Port()))
			}
		}
	}
	return addresses
}

func addListen(l *serverconf.Layout, site *serverconf.Site, address netip.AddrPort) {
	isOn := func(directive string) bool {
		return strings.EqualFold(l.Inherited(site, directive).Last(directive, ""), "on")
	}
	site.Listens = append(site.Listens, serverconf.Listen{AddrPort: address, TLS: isOn("SSLEngine"), ProxyProtocol: isOn("RemoteIPProxyProtocol")})
}

func describeSite(l *serverconf.Layout, site *serverconf.Site) {
	site.AddNames(serverName.FindStringSubmatch(l.Inherited(site, "ServerName").Last("ServerName", ""))[1])
	site.AddNames(site.Own.Words("ServerAlias")...)
	l.AddMount(site, "/", l.Inherited(site, "DocumentRoot").Last("DocumentRoot", "/var/www/html"))
	both := func(directives ...string) serverconf.Statements {
		return append(site.Own.Named(directives...), l.SharedNamed(directives...)...)
	}
	for _, alias := range both("Alias", "ScriptAlias") {
		l.AddMount(site, urlPrefix(alias), alias.Last())
	}
	for _, statement := range both("AliasMatch", "ScriptAliasMatch", "VirtualDocumentRoot", "VirtualDocumentRootIP") {
		l.Doubt(statement, serverconf.VaryingFolder)
	}
	site.Indexes = append(both("DirectoryIndex").Words("DirectoryIndex"), "index.html")
	for _, page := range both("ErrorDocument") {
		site.ErrorPages = append(site.ErrorPages, page.Last())
	}
	for _, statement := range both("ProxyPass", "ProxyPassMatch", "BalancerMember", "SetHandler", "RewriteRule") {
		addBackend(l, site, statement)
	}
}

// urlPrefix is a directive's URL, which is its <Location>'s if it has none of its own.
func urlPrefix(statement *serverconf.Statement) string {
	if statement.Block.Is("Location") {
		return statement.Block.Last()
	}
	return statement.Words[1]
}

var (
	backendURL = regexp.MustCompile(`^(?:proxy:)?(?:unix:(/[^|]+)\|)?(\w+)://(?:[^/@]*@)?([^/$]*)(.*)$`)
	proxyFlag  = regexp.MustCompile(`(?i)[\[,](P|proxy)[,\]]`)
)

func addBackend(l *serverconf.Layout, site *serverconf.Site, statement *serverconf.Statement) {
	at := slices.IndexFunc(statement.Words, backendURL.MatchString)
	if at < 0 || (statement.Is("RewriteRule") && !proxyFlag.MatchString(statement.Last())) {
		return
	}
	parts := backendURL.FindStringSubmatch(statement.Words[at])
	socket, scheme, host, path := parts[1], strings.ToLower(parts[2]), parts[3], parts[4]
	switch {
	case scheme == "balancer":
		// Each of its members is found by its own statement.
	case socket == "" && (host == "" || strings.Contains(host, "%")):
		l.Doubt(statement, serverconf.VaryingBackend)
	case scheme == "fcgi":
		site.Backends = append(site.Backends, serverconf.Backend{Address: cmp.Or(socket, serverconf.WithPort(host, "8000")), Protocol: "fastcgi"})
	case scheme == "http" || scheme == "ws":
		backend := serverconf.Backend{Address: cmp.Or(socket, serverconf.WithPort(host, "80")), Protocol: "http", Host: host}
		if statement.Is("ProxyPass") {
			backend.From, backend.To = urlPrefix(statement), path
		}
		site.Backends = append(site.Backends, backend)
	default:
		l.Doubt(statement, serverconf.OtherProtocol)
	}
}
