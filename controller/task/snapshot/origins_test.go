package snapshot

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver/nginx"
)

// layoutOf has a site for each listener, which is named after it.
func layoutOf(listeners string) *serverconf.Layout {
	layout := &serverconf.Layout{Config: &serverconf.Config{Server: nginx.Kind}}
	for text := range strings.FieldsSeq(listeners) {
		listen := serverconf.Listen{AddrPort: netip.MustParseAddrPort(text), TLS: strings.HasSuffix(text, "443")}
		layout.Sites = append(layout.Sites, &serverconf.Site{Place: text, Names: []string{"shop.example"}, Listens: []serverconf.Listen{listen}})
	}
	return layout
}

func TestOnlyListenersThatAreKnownToBePublicAreVisited(t *testing.T) {
	for _, each := range []struct{ all, listed, want string }{
		{"0.0.0.0:80 [::]:443 127.0.0.1:80 10.0.0.5:443 100.64.0.1:80 0.0.0.0:8080", "", "[::]:443 0.0.0.0:80"},
		{"198.18.0.1:8080 127.0.0.1:80", "", "198.18.0.1:8080"},
		{"127.0.0.1:8080", "", "127.0.0.1:8080"},
		{"127.0.0.1:8080 127.0.0.1:8081", "", ""},
		{"0.0.0.0:80 127.0.0.1:8081", "127.0.0.1:8081", "127.0.0.1:8081"},
	} {
		var got []string
		layout := layoutOf(each.all)
		for _, found := range findOrigins(layout, publicRule(layout, strings.Fields(each.listed))).all {
			got = append(got, found.site.Place)
		}
		if !slices.Equal(got, strings.Fields(each.want)) {
			t.Errorf("of %s: got %q", each.all, got)
		}
	}
}

func TestALinkLeadsOnlyToTheServersOwnListeners(t *testing.T) {
	found := findOrigins(layoutOf("0.0.0.0:80 0.0.0.0:443"), func(serverconf.Listen) bool { return true })
	for text, want := range map[string]string{
		"http://SHOP.example/": "0.0.0.0:80", "https://shop.example:443/": "0.0.0.0:443",
		"http://shop.example:8080/": "", "http://other.example/": "", "http://127.0.0.1/": "", "ftp://shop.example/": "",
	} {
		link, _ := url.Parse(text)
		if at := found.of(link); (at == nil) != (want == "") || (at != nil && at.site.Place != want) {
			t.Errorf("%s leads to %v", text, at)
		}
	}
}
