package nginx

import (
	"cmp"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

func addSites(l *serverconf.Layout) {
	// The servers of stream and mail blocks are no sites.
	l.Divide(func(each *serverconf.Statement) bool { return each.Is("server") && each.Block.Is("http") })
	l.Shared = slices.DeleteFunc(l.Shared, func(each *serverconf.Statement) bool { return each.Within("stream", "mail") != nil })
	upstreams := map[string][]string{}
	for _, server := range l.Shared.Named("server") {
		if server.Block.Is("upstream") {
			upstreams[server.Block.Word(1)] = append(upstreams[server.Block.Word(1)], server.Words[1])
		}
	}
	for _, site := range l.Sites {
		for _, name := range site.Own.Words("server_name") {
			site.AddNames(strings.TrimPrefix(name, "."))
		}
		addListens(l, site)
		addMounts(l, site)
		site.Indexes = append(l.Inherited(site, "index").Words("index"), "index.html")
		for _, page := range l.Inherited(site, "error_page") {
			site.ErrorPages = append(site.ErrorPages, page.Last())
		}
		for _, pass := range site.Own.Named("proxy_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass", "grpc_pass") {
			addBackend(l, site, pass, upstreams)
		}
	}
	shareListenOptions(l)
}

func addListens(l *serverconf.Layout, site *serverconf.Site) {
	listens := site.Own.Named("listen")
	if len(listens) == 0 {
		site.Listens = []serverconf.Listen{{AddrPort: netip.AddrPortFrom(netip.IPv4Unspecified(), 80)}}
	}
	for _, listen := range listens {
		has := func(option string) bool { return slices.Contains(listen.Words, option) }
		if has("quic") || strings.HasPrefix(listen.Words[1], "unix:") {
			continue
		}
		if address, understood := serverconf.Endpoint(listen.Words[1], 80); understood {
			isTLS := has("ssl") || site.Own.Last("ssl", "") == "on"
			site.Listens = append(site.Listens, serverconf.Listen{AddrPort: address, TLS: isTLS, ProxyProtocol: has("proxy_protocol")})
		} else {
			l.Doubt(listen, serverconf.NamedListener)
		}
	}
}

// shareListenOptions follows nginx: what one site says of an address holds for all sites there.
func shareListenOptions(l *serverconf.Layout) {
	options := map[netip.AddrPort]serverconf.Listen{}
	for _, site := range l.Sites {
		for _, listen := range site.Listens {
			known := options[listen.AddrPort]
			listen.TLS, listen.ProxyProtocol = listen.TLS || known.TLS, listen.ProxyProtocol || known.ProxyProtocol
			options[listen.AddrPort] = listen
		}
	}
	for _, site := range l.Sites {
		for i, listen := range site.Listens {
			site.Listens[i] = options[listen.AddrPort]
		}
	}
}

// expand fills in the variables that are the same for all of a site's requests.
func expand(site *serverconf.Site, text string) (_ string, whole bool) {
	values := map[string][]string{}
	for _, set := range site.Own.Named("set") {
		name := strings.TrimPrefix(set.Words[1], "$")
		values[name] = serverconf.Unique(append(values[name], set.Last()))
	}
	if len(site.Names) > 0 {
		values["host"], values["server_name"] = site.Names[:1], site.Names[:1]
	}
	text = os.Expand(text, func(name string) string {
		if len(values[name]) != 1 {
			return "$"
		}
		return values[name][0]
	})
	return text, !strings.Contains(text, "$")
}

// locationPrefix is the start of the URLs that a statement's location takes, or "" for a pattern.
func locationPrefix(statement *serverconf.Statement) string {
	location := statement.Within("location")
	if location == nil || strings.HasPrefix(location.Word(1), "~") || !strings.HasPrefix(location.Last(), "/") {
		return ""
	}
	return location.Last()
}

func addMounts(l *serverconf.Layout, site *serverconf.Site) {
	folders := site.Own.Named("root", "alias")
	if !slices.ContainsFunc(folders, func(each *serverconf.Statement) bool { return each.Is("root") && each.Block.Is("server") }) {
		folders = append(folders, l.SharedNamed("root")...)
	}
	for _, statement := range folders {
		folder, whole := expand(site, statement.Words[1])
		url := "/"
		if statement.Is("alias") {
			url = locationPrefix(statement)
		}
		if whole && url != "" {
			l.AddMount(site, url, folder)
		} else {
			l.Doubt(statement, serverconf.VaryingFolder)
		}
	}
	if len(folders) == 0 {
		l.AddMount(site, "/", "html")
	}
}

var passTarget = regexp.MustCompile(`^(?:(\w+)://)?(?:unix:([^:]+):?|(?:[^/@]*@)?([^/]+))(/.*)?$`)

func addBackend(l *serverconf.Layout, site *serverconf.Site, pass *serverconf.Statement, upstreams map[string][]string) {
	target, whole := expand(site, strings.TrimSuffix(pass.Words[1], "$request_uri"))
	parts := passTarget.FindStringSubmatch(target)
	backend := serverconf.Backend{Protocol: "fastcgi"}
	switch {
	case !whole || parts == nil:
		l.Doubt(pass, serverconf.VaryingBackend)
		return
	case pass.Is("proxy_pass") && parts[1] == "http":
		backend = serverconf.Backend{Protocol: "http", Host: cmp.Or(parts[3], "localhost")}
		if parts[4] != "" {
			backend.From, backend.To = locationPrefix(pass), parts[4]
		}
	case !pass.Is("fastcgi_pass"):
		l.Doubt(pass, serverconf.OtherProtocol)
		return
	}
	addresses := upstreams[parts[3]]
	if addresses == nil {
		addresses = []string{cmp.Or(parts[2], parts[3])}
	}
	for _, address := range addresses {
		backend.Address = strings.TrimPrefix(address, "unix:")
		if !strings.HasPrefix(backend.Address, "/") {
			backend.Address = serverconf.WithPort(address, "80")
		}
		site.Backends = append(site.Backends, backend)
	}
}
