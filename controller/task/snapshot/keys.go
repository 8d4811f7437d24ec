package snapshot

import (
	"net/http"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/decoy-images/honey"
)

// withKeys says by which requests a back end is asked for each page. It does not learn the scheme,
// so of two pages with one key, one that redirects gives way.
func withKeys(fetched []sitePage) (pages []Page, aliases map[string]string) {
	redirects := func(page sitePage) int {
		if page.Status >= http.StatusMultipleChoices && page.Status < http.StatusBadRequest {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(fetched, func(a, b sitePage) int { return redirects(a) - redirects(b) })

	taken, hasPages := map[Key]bool{}, map[string]bool{}
	give := func(page *sitePage, key Key) {
		if !taken[key] {
			taken[key], hasPages[key.Host], page.Keys = true, true, append(page.Keys, key)
		}
	}
	for i := range fetched {
		give(&fetched[i], Key{fetched[i].host, fetched[i].uri})
	}
	for i := range fetched {
		page := &fetched[i]
		for _, backend := range page.site.Backends {
			if uri, passed := passedOn(backend, page.uri); passed {
				// It may be asked by the visitor's name for the site, or by its own.
				give(page, Key{page.host, uri})
				give(page, Key{backend.Host, uri})
			}
		}
	}

	aliases = map[string]string{}
	for _, page := range fetched {
		for _, name := range append([]string{honey.AnyHost}, page.site.Names...) {
			if !hasPages[name] && aliases[name] == "" {
				aliases[name] = page.host
			}
		}
		if len(page.Keys) > 0 {
			pages = append(pages, page.Page)
		}
	}
	return pages, aliases
}

// passedOn is the URI that an HTTP back end gets for a visitor's, if it may get that request.
func passedOn(backend serverconf.Backend, uri string) (_ string, passed bool) {
	if backend.From == "" || uri == honey.MissingURI {
		return uri, backend.Host != ""
	}
	rest, passed := strings.CutPrefix(uri, backend.From)
	return "/" + strings.TrimPrefix(backend.To+rest, "/"), passed
}
