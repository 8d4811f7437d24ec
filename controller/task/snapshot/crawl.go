package snapshot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"kipper/controller/common/serverconf"
	"kipper/controller/helper/links"
	"kipper/controller/monitor/child"
	"kipper/controller/task/secrets"
	"kipper/decoy-images/honey"
)

const (
	// Requests go out in batches, so that their order does not depend on timing.
	batchSize      = 128
	maxParsedBytes = 16 << 20
	parseTimeout   = 30 * time.Second
)

// Any visitor's tools ask for these without a link.
var wellKnown = []string{"/", honey.MissingURI, "/robots.txt", "/sitemap.xml", "/favicon.ico"}

type crawl struct {
	Job
	result  *Snapshot
	visitor *Visitor
	parser  *child.Child
	filter  secrets.ContentFilter
	disk    disk
	// fronts has the best origin of each site.
	fronts []*origin

	// The goroutine that runs the crawl has these to itself.
	queue  []target
	queued map[string]bool
	files  map[string]File
	pages  []sitePage
	// folders are those that a URL named.
	folders []string
	// reached are the URLs that have a page or a file.
	reached []target

	mutex sync.Mutex // guards the tally, which requests add to
	tally
}

func newCrawl(job Job, result *Snapshot) *crawl {
	return &crawl{
		Job: job, result: result, disk: newDisk(job.Server), queued: map[string]bool{}, files: map[string]File{},
		tally: tally{failures: map[string]failure{}, began: time.Now(), lastShown: time.Now()},
	}
}

// target is one URL.
type target struct {
	*origin
	// uri is the path and query as they are sent, and path the path as the server reads it.
	uri, path string
}

// sitePage is an answer, with what the disk has at its URL.
type sitePage struct {
	target
	Page
	onDisk
	links []string
}

func (c *crawl) enqueue(link *url.URL) {
	at := c.visitor.origins.of(link)
	if at == nil || link.User != nil {
		return
	}
	next := target{at, strings.ReplaceAll(link.RequestURI(), " ", "%20"), "/" + strings.TrimPrefix(link.Path, "/")}
	if next.path != honey.MissingURI && slices.ContainsFunc(append(candidates(at.site, next.path), next.path), c.Server.Excludes) {
		return
	}
	// One more than the limit shows that it was passed.
	if address := at.url(next.uri); !c.queued[address] && len(c.queued) <= c.Settings.Snapshot.Pages {
		c.queued[address], c.queue = true, append(c.queue, next)
	}
}

func (c *crawl) enqueueText(address string) {
	if link, err := url.Parse(address); err == nil {
		c.enqueue(link)
	}
}

func (c *crawl) followLinks(ctx context.Context) error {
	origins := c.visitor.origins
	for _, front := range c.fronts {
		for _, uri := range slices.Concat(wellKnown, c.disk.applicationURIs(front.site)) {
			c.enqueueText(front.url(uri))
		}
	}
	for _, address := range c.Server.Start {
		start, _ := url.Parse(address)
		origins.addName(start.Hostname(), origins.unnamed())
		if origins.of(start) == nil {
			return fmt.Errorf("start has %s, but no public listener has that port\nhint: see `listeners` in [[server]]", address)
		}
		c.enqueue(start)
	}
	for done := 0; done < len(c.queue); {
		if done == c.Settings.Snapshot.Pages {
			return limitError(fmt.Sprintf("snapshot.pages, %d", done))
		}
		batch := c.queue[done:min(len(c.queue), done+batchSize, c.Settings.Snapshot.Pages)]
		done += len(batch)
		pages, err := InParallel(ctx, batch, c.fetchPage)
		for _, page := range pages {
			c.addPage(page)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// InParallel returns the results that are not nil, in order, even after an error.
func InParallel[Input, Result any](ctx context.Context, inputs []Input, work func(context.Context, Input) (*Result, error)) ([]*Result, error) {
	results := make([]*Result, len(inputs))
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(RequestsAtOnce)
	for i := 0; i < len(inputs) && running.Err() == nil; i++ {
		group.Go(func() (err error) {
			results[i], err = work(running, inputs[i])
			return err
		})
	}
	err := group.Wait()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return slices.DeleteFunc(results, func(result *Result) bool { return result == nil }), err
}

func hasFailed(response Response) bool {
	return response.Status >= http.StatusInternalServerError || response.Status == http.StatusTooManyRequests
}

// fetch returns nil for an answer that is of no use. That of a failing application could show its insides.
func (c *crawl) fetch(ctx context.Context, from target) *Response {
	response, err := c.visitor.get(ctx, from.origin, from.uri)
	if err == nil && hasFailed(response) {
		err = fmt.Errorf("status %d", response.Status)
	}
	if coding := response.Header.Get("Content-Encoding"); err == nil && coding != "" && coding != "identity" {
		err = errors.New("it is compressed, so it cannot be searched")
	}
	if c.count(from, err); err != nil {
		return nil
	}
	return &response
}

// keep stores a body, unless it holds a secret.
func (c *crawl) keep(from target, response *Response, what string) (_ *Answer, err error) {
	if secret := c.filter.SecretIn(response.Body); secret != "" {
		c.leaveOut(what, "it holds "+secret)
		return nil, nil
	}
	if err := c.addBytes(len(response.Body)); err != nil {
		return nil, err
	}
	answer := &Answer{URL: from.url(from.uri), Status: response.Status}
	answer.Body, err = c.result.addBody(response.Body)
	return answer, err
}

// keptHeaders say how to read an answer. Any other could be meant for one visitor.
var keptHeaders = []string{
	"Content-Type", "Content-Language", "Content-Disposition", "Location", "Link", "Www-Authenticate", "X-Powered-By", "X-Redirect-By", "X-Pingback",
}

func (c *crawl) fetchPage(ctx context.Context, from target) (*sitePage, error) {
	response := c.fetch(ctx, from)
	if response == nil {
		return nil, nil
	}
	page := &sitePage{target: from, Page: Page{Header: http.Header{}}, onDisk: c.disk.lookAt(from, response)}
	for _, name := range keptHeaders {
		for _, value := range response.Header[name] {
			if c.filter.SecretIn([]byte(value)) == "" {
				page.Header.Add(name, value)
			}
		}
	}
	c.filter.ReplaceGenerated(response.Body)
	answer, err := c.keep(from, response, from.url(from.uri))
	if answer == nil || err != nil {
		return nil, err
	}
	page.Answer = *answer
	// A folder's listing names files that nobody chose to link, but anyone can read it.
	parsed := links.Document{URL: answer.URL, Type: response.Header.Get("Content-Type"), Body: response.Body[:min(len(response.Body), maxParsedBytes)]}
	if parsed.MayLink() {
		ctx, cancel := context.WithTimeout(ctx, parseTimeout)
		defer cancel()
		if page.links, err = links.Find.Call(ctx, c.parser, parsed); err != nil {
			c.leaveOut("the links of "+answer.URL, err.Error())
		}
	}
	return page, nil
}

func (c *crawl) addPage(page *sitePage) {
	if page.Status == http.StatusOK {
		c.reached = append(c.reached, page.target)
	}
	if at, err := url.Parse(page.URL); err == nil && page.Header.Get("Location") != "" {
		if moved, err := at.Parse(page.Header.Get("Location")); err == nil {
			c.followRedirect(page, moved)
		}
	}
	for _, link := range page.links {
		c.enqueueText(link)
	}
	page.links = nil
	if page.folder != "" {
		c.folders = append(c.folders, page.folder)
	}
	if file := page.file; file != nil && !c.hasFile(file.Path) {
		if file.Fake == "" {
			file.Answer = page.Answer
		}
		c.files[file.Path] = *file
	}
	if !page.isStatic {
		c.pages = append(c.pages, *page)
	}
}

func (c *crawl) hasFile(path string) bool { return c.files[path].Path != "" && !c.files[path].isGuess }

// followRedirect also learns the name of a site that has none in the configuration, from where its front page leads.
func (c *crawl) followRedirect(page *sitePage, moved *url.URL) {
	origins := c.visitor.origins
	if page.uri == "/" && len(page.site.Names) == 0 && origins.of(moved) == nil {
		origins.addName(moved.Hostname(), origins.byHost[page.host])
		for _, uri := range wellKnown {
			c.enqueue(moved.ResolveReference(&url.URL{Path: uri}))
		}
	}
	// What does not exist is not linked by leading to a login.
	if !strings.Contains(moved.RequestURI(), honey.MissingURI[1:]) {
		c.enqueue(moved)
	}
}

// finish adds what follows from all the answers. It runs where the server lives.
func (c *crawl) finish() error {
	var sites []*serverconf.Site
	for _, front := range c.fronts {
		sites = append(sites, front.site)
		c.result.Roots = serverconf.Unique(append(c.result.Roots, front.site.Roots()...))
	}
	c.result.Files, c.result.Folders = c.disk.complete(sites, c.files, c.folders)
	c.result.Pages, c.result.Aliases = withKeys(c.pages)
	return nil
}
