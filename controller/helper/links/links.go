// Package links finds the links in a page, which can hold whatever a visitor has posted.
package links

import (
	"bytes"
	"encoding/xml"
	"net/url"
	"slices"
	"strings"

	"kipper/controller/common/ipc"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/css"
	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
)

const (
	maxLinks     = 50_000
	maxLinkBytes = 2048
	maxAllLinks  = 8 << 20
)

// Document is a body that may hold links.
type Document struct {
	URL, Type string
	Body      []byte
}

// linkFinder returns nil for a document of a kind that has no links.
func (d Document) linkFinder() func(Document) (base string, links []string) {
	switch kind := strings.ToLower(d.Type); {
	case strings.Contains(kind, "html"):
		return htmlLinks
	case strings.HasPrefix(kind, "text/css"):
		return func(d Document) (string, []string) { return "", cssLinks(string(d.Body)) }
	case strings.HasSuffix(d.URL, "/robots.txt"):
		return robotsLinks
	case strings.Contains(kind, "xml") || strings.HasSuffix(d.URL, ".xml"):
		return sitemapLinks
	}
	return nil
}

// MayLink reports whether it is of a kind that has links.
func (d Document) MayLink() bool { return d.linkFinder() != nil }

// Role is the helper's, which the crawl starts.
const Role = "links"

// Find is its one method.
const Find ipc.Method[Document, []string] = "find"

// Methods are its role's.
var Methods = []ipc.Handler{Find.Handle(func(_ ipc.Call, page Document) ([]string, error) { return page.links() })}

// links returns absolute URLs.
func (d Document) links() (absolute []string, err error) {
	at, err := url.Parse(d.URL)
	if err != nil {
		return nil, err
	}
	base, links := d.linkFinder()(d)
	if moved, err := at.Parse(base); err == nil {
		at = moved
	}
	total, seen := 0, map[string]bool{}
	for _, link := range links {
		target, err := at.Parse(strings.TrimSpace(link))
		if err != nil || len(link) > maxLinkBytes || seen[link] {
			continue
		}
		seen[link] = true
		if total += len(target.String()); len(absolute) == maxLinks || total > maxAllLinks {
			break
		}
		absolute = append(absolute, target.String())
	}
	return absolute, nil
}

var (
	linkAttributes = []string{"href", "src", "poster", "data", "data-src", "data-lazy-src"}
	listAttributes = []string{"srcset", "imagesrcset", "data-srcset"}
)

// htmlLinks follows no form, and takes nothing from a comment.
func htmlLinks(page Document) (base string, links []string) {
	text, err := charset.NewReader(bytes.NewReader(page.Body), page.Type)
	if err != nil {
		return "", nil
	}
	for tokens, inStyle := html.NewTokenizer(text), false; tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		if inStyle && token.Type == html.TextToken {
			links = append(links, cssLinks(token.Data)...)
		}
		inStyle = token.Type == html.StartTagToken && token.Data == "style"
		for _, attribute := range token.Attr {
			switch {
			case token.Data == "base" && attribute.Key == "href":
				base = attribute.Val
			case slices.Contains(linkAttributes, attribute.Key):
				links = append(links, attribute.Val)
			case attribute.Key == "style":
				links = append(links, cssLinks(attribute.Val)...)
			case slices.Contains(listAttributes, attribute.Key):
				for candidate := range strings.SplitSeq(attribute.Val, ",") {
					link, _, _ := strings.Cut(strings.TrimSpace(candidate), " ")
					links = append(links, link)
				}
			}
		}
	}
	return base, links
}

func cssLinks(text string) (links []string) {
	for lexer, importing := css.NewLexer(parse.NewInputString(text)), false; ; {
		switch kind, token := lexer.Next(); {
		case kind == css.ErrorToken:
			return links
		case kind == css.URLToken:
			links = append(links, strings.Trim(strings.TrimSuffix(string(token[len("url("):]), ")"), " \t\r\n\"'"))
		case kind == css.StringToken && importing:
			links = append(links, strings.Trim(string(token), `"'`))
		case kind != css.WhitespaceToken:
			importing = strings.EqualFold(string(token), "@import")
		}
	}
}

// robotsLinks takes only sitemaps. What the file tells robots to keep out of is not linked by that.
func robotsLinks(page Document) (_ string, links []string) {
	for line := range strings.Lines(string(page.Body)) {
		if name, value, _ := strings.Cut(line, ":"); strings.EqualFold(strings.TrimSpace(name), "sitemap") {
			links = append(links, value)
		}
	}
	return "", links
}

func sitemapLinks(page Document) (_ string, links []string) {
	decoder := xml.NewDecoder(bytes.NewReader(page.Body))
	decoder.CharsetReader = charset.NewReaderLabel
	for {
		token, err := decoder.Token()
		if err != nil {
			return "", links
		}
		var link string
		if start, isStart := token.(xml.StartElement); isStart && start.Name.Local == "loc" && decoder.DecodeElement(&link, &start) == nil {
			links = append(links, link)
		}
	}
}
