package links

import (
	"slices"
	"strings"
	"testing"
)

func TestLinks(t *testing.T) {
	for _, each := range []struct{ path, kind, body, want string }{
		{"/a/page", "text/html", `<A HREF=one?x=1&amp;y>1</a> <!-- <a href=hidden> --> <form action=delete></form>
			<img srcset="s.png 1x, /l.png 2x" style="background: url('b.png')"> <style>@import "c.css";</style>
			<script>var a = "<a href=script>"</script>`, "/a/one?x=1&y /a/s.png /l.png /a/b.png /a/c.css"},
		{"/a/page", "text/html", `<base href="/b/"><a href=" one ">`, "/b/one"},
		{"/", "text/html; charset=iso-8859-1", "<a href='caf\xe9'>", "/caf%C3%A9"},
		{"/css/a.css", "text/css", `/* url(no) */ a { content: "url(no)"; src: URL( "../f.woff" ) }`, "/f.woff"},
		{"/robots.txt", "text/plain", "Disallow: /private\r\nsitemap: https://shop.example/map.xml\r\n", "/map.xml"},
		{"/map.xml", "application/xml", `<urlset><url><loc> https://shop.example/p?a&amp;b </loc></url></urlset>`, "/p?a&b"},
	} {
		links, err := Document{"https://shop.example" + each.path, each.kind, []byte(each.body)}.links()
		if got := strings.Fields(strings.ReplaceAll(strings.Join(links, " "), "https://shop.example", "")); err != nil || !slices.Equal(got, strings.Fields(each.want)) {
			t.Errorf("%s: got %q, %v", each.path, got, err)
		}
	}
}
