package serverconf

import (
	"cmp"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"
)

func (l *Layout) addNginx() {
	// The servers of stream and mail blocks are no sites.
	l.divide(func(each *Statement) bool { return each.Is("server") && each.Block.Is("http") })
	l.Shared = slices.DeleteFunc(l.Shared, func(each *Statement) bool { return each.Within("stream", "mail") != nil })
	upstreams := map[string][]string{}
	for _, server := range l.Shared.Named("server") {
		if server.Block.Is("upstream") {
			upstreams[server.Block.Word(1)] = append(upstreams[server.Block.Word(1)], server.Words[1])
		}
	}
	for _, site := range l.Sites {
		for _, name := range site.Own.Words("server_name") {
			site.addNames(strings.TrimPrefix(name, "."))
		}
		l.addNginxListens(site)
		l.addNginxMounts(site)
		site.Indexes = append(l.Inherited(site, "index").Words("index"), "index.html")
		for _, page := range l.Inherited(site, "error_page") {
			site.ErrorPages = append(site.ErrorPages, page.Last())
		}
		for _, pass := range site.Own.Named("proxy_pass", "fastcgi_pass", "uwsgi_pass", "scgi_pass", "grpc_pass") {
			l.addNginxBackend(site, pass, upstreams)
		}
	}
	l.shareListenOptions()
}

func (l *Layout) addNginxListens(site *Site) {
	listens := site.Own.Named("listen")
	if len(listens) == 0 {
		site.Listens = []Listen{{AddrPort: netip.AddrPortFrom(anyAddress, 80)}}
	}
	for _, listen := range listens {
		has := func(option string) bool { return slices.Contains(listen.Words, option) }
		if has("quic") || strings.HasPrefix(listen.Words[1], "unix:") {
			continue
		}
		if address, understood := endpoint(listen.Words[1], 80); understood {
			site.Listens = append(site.Listens, Listen{address, has("ssl") || site.Own.Last("ssl", "") == "on", has("proxy_protocol")})
		} else {
			l.doubt(listen, namedListener)
		}
	}
}

// shareListenOptions follows nginx: what one site says of an address holds for all sites there.
func (l *Layout) shareListenOptions() {
	options := map[netip.AddrPort]Listen{}
	for _, site := range l.Sites {
		for _, listen := range site.Listens {
			known := options[listen.AddrPort]
			options[listen.AddrPort] = Listen{listen.AddrPort, listen.TLS || known.TLS, listen.ProxyProtocol || known.ProxyProtocol}
		}
	}
	for _, site := range l.Sites {
		for i, listen := range site.Listens {
			site.Listens[i] = options[listen.AddrPort]
		}
	}
}

// expandNginx fills in the variables that are the same for all of a site's requests.
func expandNginx(site *Site, text string) (_ string, whole bool) {
	values := map[string][]string{}
	for _, set := range site.Own.Named("set") {
		name := strings.TrimPrefix(set.Words[1], "$")
		values[name] = Unique(append(values[name], set.Last()))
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
func locationPrefix(statement *Statement) string {
	location := statement.Within("location")
	if location == nil || strings.HasPrefix(location.Word(1), "~") || !strings.HasPrefix(location.Last(), "/") {
		return ""
	}
	return location.Last()
}

func (l *Layout) addNginxMounts(site *Site) {
	folders := site.Own.Named("root", "alias")
	if !slices.ContainsFunc(folders, func(each *Statement) bool { return each.Is("root") && each.Block.Is("server") }) {
		folders = append(folders, l.Shared.Named("root")...)
	}
	for _, statement := range folders {
		folder, whole := expandNginx(site, statement.Words[1])
		url := "/"
		if statement.Is("alias") {
			url = locationPrefix(statement)
		}
		if whole && url != "" {
			l.addMount(site, url, folder)
		} else {
			l.doubt(statement, varyingFolder)
		}
	}
	if len(folders) == 0 {
		l.addMount(site, "/", "html")
	}
}

var nginxPass = regexp.MustCompile(`^(?:(\w+)://)?(?:unix:([^:]+):?|(?:[^/@]*@)?([^/]+))(/.*)?$`)

func (l *Layout) addNginxBackend(site *Site, pass *Statement, upstreams map[string][]string) {
	target, whole := expandNginx(site, strings.TrimSuffix(pass.Words[1], "$request_uri"))
	parts := nginxPass.FindStringSubmatch(target)
	backend := Backend{Protocol: "fastcgi"}
	switch {
	case !whole || parts == nil:
		l.doubt(pass, varyingBackend)
		return
	case pass.Is("proxy_pass") && parts[1] == "http":
		backend = Backend{Protocol: "http", Host: cmp.Or(parts[3], "localhost")}
		if parts[4] != "" {
			backend.From, backend.To = locationPrefix(pass), parts[4]
		}
	case !pass.Is("fastcgi_pass"):
		l.doubt(pass, otherProtocol)
		return
	}
	addresses := upstreams[parts[3]]
	if addresses == nil {
		addresses = []string{cmp.Or(parts[2], parts[3])}
	}
	for _, address := range addresses {
		if backend.Address = strings.TrimPrefix(address, "unix:"); !strings.HasPrefix(backend.Address, "/") {
			backend.Address = withPort(address, "80")
		}
		site.Backends = append(site.Backends, backend)
	}
}
