package serverconf

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

var apacheName = regexp.MustCompile(`^(?:\w+://)?([^:]*)`)

func (l *Layout) addApache() {
	l.divide(func(each *Statement) bool { return each.Is("VirtualHost") })
	var ports []netip.AddrPort
	for _, listen := range l.Shared.Named("Listen") {
		if address, understood := endpoint(listen.Words[1], 80); understood {
			ports = append(ports, address)
		} else {
			l.doubt(listen, namedListener)
		}
	}
	// The main server answers wherever no virtual host does.
	main, left := &Site{Place: l.Files[0]}, slices.Clone(ports)
	for _, site := range l.Sites {
		for _, address := range l.apacheAddresses(site.Own[0], ports) {
			l.addApacheListen(site, address)
			left = slices.DeleteFunc(left, func(port netip.AddrPort) bool { return port == address })
		}
	}
	for _, address := range left {
		l.addApacheListen(main, address)
	}
	if len(left) > 0 || len(l.Sites) == 0 {
		l.Sites = slices.Insert(l.Sites, 0, main)
	}
	for _, site := range l.Sites {
		l.describeApacheSite(site)
	}
}

// apacheAddresses are those of the listening addresses that a <VirtualHost> takes.
func (l *Layout) apacheAddresses(host *Statement, ports []netip.AddrPort) (addresses []netip.AddrPort) {
	for _, word := range host.Words[1:] {
		wanted, understood := endpoint(word, 0)
		if !understood {
			l.doubt(host, "it is at a name, not an address")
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

func (l *Layout) addApacheListen(site *Site, address netip.AddrPort) {
	isOn := func(directive string) bool {
		return strings.EqualFold(l.Inherited(site, directive).Last(directive, ""), "on")
	}
	site.Listens = append(site.Listens, Listen{address, isOn("SSLEngine"), isOn("RemoteIPProxyProtocol")})
}

func (l *Layout) describeApacheSite(site *Site) {
	site.addNames(apacheName.FindStringSubmatch(l.Inherited(site, "ServerName").Last("ServerName", ""))[1])
	site.addNames(site.Own.Words("ServerAlias")...)
	l.addMount(site, "/", l.Inherited(site, "DocumentRoot").Last("DocumentRoot", "/var/www/html"))
	both := slices.Concat(site.Own, l.Shared)
	for _, alias := range both.Named("Alias", "ScriptAlias") {
		l.addMount(site, apachePrefix(alias), alias.Last())
	}
	for _, statement := range both.Named("AliasMatch", "ScriptAliasMatch", "VirtualDocumentRoot", "VirtualDocumentRootIP") {
		l.doubt(statement, varyingFolder)
	}
	site.Indexes = append(both.Words("DirectoryIndex"), "index.html")
	for _, page := range both.Named("ErrorDocument") {
		site.ErrorPages = append(site.ErrorPages, page.Last())
	}
	for _, statement := range both.Named("ProxyPass", "ProxyPassMatch", "BalancerMember", "SetHandler", "RewriteRule") {
		l.addApacheBackend(site, statement)
	}
}

// apachePrefix is a directive's URL, which is its <Location>'s if it has none of its own.
func apachePrefix(statement *Statement) string {
	if statement.Block.Is("Location") {
		return statement.Block.Last()
	}
	return statement.Words[1]
}

var (
	apacheBackend = regexp.MustCompile(`^(?:proxy:)?(?:unix:(/[^|]+)\|)?(\w+)://(?:[^/@]*@)?([^/$]*)(.*)$`)
	proxyFlag     = regexp.MustCompile(`(?i)[\[,](P|proxy)[,\]]`)
)

func (l *Layout) addApacheBackend(site *Site, statement *Statement) {
	at := slices.IndexFunc(statement.Words, apacheBackend.MatchString)
	if at < 0 || (statement.Is("RewriteRule") && !proxyFlag.MatchString(statement.Last())) {
		return
	}
	parts := apacheBackend.FindStringSubmatch(statement.Words[at])
	socket, scheme, host, path := parts[1], strings.ToLower(parts[2]), parts[3], parts[4]
	switch {
	case scheme == "balancer":
		// Each of its members is found by its own statement.
	case socket == "" && (host == "" || strings.Contains(host, "%")):
		l.doubt(statement, varyingBackend)
	case scheme == "fcgi":
		site.Backends = append(site.Backends, Backend{Address: cmp.Or(socket, withPort(host, "8000")), Protocol: "fastcgi"})
	case scheme == "http" || scheme == "ws":
		backend := Backend{Address: cmp.Or(socket, withPort(host, "80")), Protocol: "http", Host: host}
		if statement.Is("ProxyPass") {
			backend.From, backend.To = apachePrefix(statement), path
		}
		site.Backends = append(site.Backends, backend)
	default:
		l.doubt(statement, otherProtocol)
	}
}
