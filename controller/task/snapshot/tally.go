package snapshot

import (
	"errors"
	"fmt"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/serverconf"
)

const (
	progressInterval = 2 * time.Second
	maxNotes         = 20
)

type failure struct {
	cause   string
	isFront bool
}

// tally is how a crawl is going.
type tally struct {
	began, lastShown time.Time
	answered         int
	bytes            int64
	failures         map[string]failure
	firstFailure     string
	// notes has the first few things that were left out, and leftOut counts them all.
	notes   []string
	leftOut int
	// notHanded counts the files of `public` that no visitor gets.
	notHanded int
}

func (c *crawl) leaveOut(what, why string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.leftOut++
	if len(c.notes) < maxNotes {
		c.notes = append(c.notes, incident.Printable([]byte(incident.Shorten(what, 200)+": "+why)))
	}
}

func (c *crawl) count(from target, err error) {
	address := from.url(from.uri)
	if err != nil {
		c.leaveOut(address, err.Error())
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err == nil {
		c.answered++
	} else if !errors.Is(err, errTooLarge) {
		c.failures[address] = (failure{err.Error(), from.uri == "/"})
		if c.firstFailure == "" {
			c.firstFailure = fmt.Sprintf("%s: %v", address, err)
		}
	}
	if time.Since(c.lastShown) >= progressInterval {
		c.lastShown = time.Now()
		c.showProgress(" so far")
	}
}

func (c *crawl) addBytes(size int) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if limit := c.Settings.Snapshot.TotalMB; c.bytes+int64(size) > int64(limit)<<20 {
		return limitError(fmt.Sprintf("snapshot.total_mb, %d", limit))
	}
	c.bytes += int64(size)
	return nil
}

func (c *crawl) showProgress(ending string) {
	fmt.Fprintf(c.Progress, "%s: %d answers and %.1f MiB in %s%s\n",
		c.Server.Name, c.answered, float64(c.bytes)/(1<<20), time.Since(c.began).Round(time.Second), ending)
}

func (c *crawl) report(layout *serverconf.Layout) {
	c.showProgress("")
	say := func(format string, arguments ...any) { fmt.Fprintf(c.Progress, "  "+format+"\n", arguments...) }
	if c.result.Cut != "" {
		say("STOPPED at %s", c.result.Cut)
	}
	for _, site := range Hidden(layout, c.Server.Listeners) {
		say("not known to be public: %s; see `listeners`", site)
	}
	c.result.Traps.report(say)
	for _, note := range c.notes {
		say("left out %s", note)
	}
	if more := c.leftOut - len(c.notes); more > 0 {
		say("left out %d more", more)
	}
	if c.notHanded > 0 {
		say("left out %d files of `public` that a visitor does not get, or that look like scripts or backups", c.notHanded)
	}
}
