package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/config"
	"kipper/controller/common/jail"
	"kipper/controller/common/serverconf"
	"kipper/controller/helper/links"
	"kipper/controller/monitor/child"
	"kipper/controller/task/production"
	"kipper/controller/task/secrets"
)

// Job is what to take a snapshot of.
type Job struct {
	Settings *config.Config
	Server   *production.Server
	Secrets  *secrets.Finder
	// Progress gets a line every few seconds, and then what was left out.
	Progress io.Writer
}

// limitError is why a crawl stopped short.
type limitError string

func (e limitError) Error() string { return string(e) }

// Take crawls the server's sites, and makes the result its snapshot. After an error the last one stays.
func (j Job) Take(ctx context.Context) error {
	if os.Geteuid() != 0 {
		return errors.New("a snapshot must be taken as root")
	}
	if err := j.take(ctx); err != nil {
		return fmt.Errorf("no new snapshot of %s: %w", j.Server.Name, err)
	}
	return nil
}

func (j Job) take(ctx context.Context) error {
	dir := j.Settings.SnapshotDir(j.Server.Name)
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	building, err := j.awaitTurn(ctx, dir)
	if err != nil {
		return err
	}
	defer building.Close()

	layout, err := j.Secrets.Read()
	if err != nil {
		return err
	}
	crawl := newCrawl(j, &Snapshot{Format: format, Taken: time.Now().UTC(), Settings: settingsOf(j.Server.Server), dir: dir + ".new"})
	crawl.filter = j.Secrets.ContentFilter()
	if err := os.RemoveAll(crawl.result.dir); err != nil {
		return err
	}
	if err := os.Mkdir(crawl.result.dir, 0o700); err != nil {
		return err
	}
	// After the exchange, this is the old one.
	defer os.RemoveAll(crawl.result.dir)
	// A build often follows a change at once. A server could cut a changed file to the size that it remembers.
	if _, err := os.Stat(dir); err == nil {
		time.Sleep(layout.Server.RemembersSizes)
	}
	if err := crawl.visit(ctx, layout); err != nil {
		return err
	}
	if err := crawl.judge(dir); err != nil {
		return err
	}
	return crawl.result.replace(dir)
}

// awaitTurn waits for any other build to end, which its own time limit sees to.
func (j Job) awaitTurn(ctx context.Context, dir string) (*os.File, error) {
	for waits := 0; ; waits++ {
		building, err := lock(dir+".build", unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return building, err
		}
		if waits == 1 {
			fmt.Fprintf(j.Progress, "%s: waiting for another build to end\n", j.Server.Name)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (c *crawl) visit(ctx context.Context, layout *serverconf.Layout) (err error) {
	limits := c.Settings.Snapshot
	if c.visitor, err = NewVisitor(c.Server, layout, limits); err != nil {
		return err
	}
	defer c.visitor.Close()
	c.fronts = c.visitor.origins.fronts()
	c.parser = child.New(child.Spec{Program: child.Helper, Role: links.Role, UID: jail.Nobody, GID: jail.Nobody})
	if _, err := c.parser.Start(); err != nil {
		return err
	}
	defer c.parser.Close()
	timed, cancel := context.WithTimeoutCause(ctx, limits.Time.Duration, limitError(fmt.Sprintf("snapshot.time, %s", limits.Time)))
	defer cancel()

	if err = c.followLinks(timed); err == nil {
		err = c.addListed(timed)
	}
	if limit, isLimit := errors.AsType[limitError](err); isLimit {
		c.result.Cut = string(limit)
	} else if err != nil {
		return err
	}
	if err := c.checkTraps(ctx, layout); err != nil {
		return err
	}
	err = c.disk.home.Within(c.finish)
	c.report(layout)
	return err
}

// judge refuses a result that is worse than the last one. A site that has only ever been too large
// gets the part that is nearest to its front page.
func (c *crawl) judge(dir string) error {
	if c.answered == 0 {
		return fmt.Errorf("no request was answered; the first, for %s\nhint: see the server's error log", c.firstFailure)
	}
	last, err := Open(dir)
	if err != nil {
		return nil
	}
	defer last.Close()
	if c.result.Cut != "" && last.Cut == "" {
		return fmt.Errorf("the crawl reached %s\n"+
			"hint: raise that limit, or add to `exclude` in [[server]]; decoys keep the last snapshot", c.result.Cut)
	}
	had := map[string]bool{}
	for _, page := range last.Pages {
		had[page.URL] = true
	}
	for _, file := range last.Files {
		had[file.URL] = true
	}
	lost := 0
	for address, failure := range c.failures {
		if !had[address] {
			continue
		}
		lost++
		if failure.isFront || lost > len(had)/10 {
			return fmt.Errorf("pages that worked before now fail, such as %s: %s\n"+
				"hint: mend the site; decoys keep the last snapshot", address, failure.cause)
		}
	}
	return nil
}
