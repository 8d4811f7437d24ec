// Package patchtest sends the manifests' requests to the admin's own server, and says of each patch
// whether it works with that server's configuration.
package patchtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/catalogue"
	"kipper/controller/tool/probe"
	"kipper/controller/tool/sites"
	"kipper/patches"
)

const (
	requestTimeout = 10 * time.Second
	// How long after its answer an attempt can take to be counted, and then to be stored.
	countWait = 300 * time.Millisecond
	storeWait = 10 * time.Second
	warmWait  = 30 * time.Second
)

// The results of a patch.
const (
	Fires       = "fires"
	Disabled    = "disabled"
	Unreachable = "unreachable"
	// Failed means that a hand-off broke, or that a look-alike set the patch off.
	Failed = "failed"
)

// Values of Options.Via.
const ViaProxy, ViaDirect = "proxy", "direct"

// Verdict is what was seen of one patch, on the site that got the furthest with it.
type Verdict struct {
	ID     string `json:"id"`
	Server string `json:"server"`
	Site   string `json:"site,omitempty"`
	Result string `json:"result"`
	Reason string `json:"reason"`
}

// Options narrow a test. All are optional.
type Options struct {
	// Port picks the sites on one of the server's listening ports, and Host those of one name.
	Port uint16
	Host string
	// Prefix is the path to probe, in place of the one found in the configuration.
	Prefix string
	// Via overrides whether a site is taken to be behind a proxy.
	Via string
}

// Tester tests one server.
type Tester struct {
	// Sites are those that answer. Silent says why others do not, and Untested counts those beyond MaxSites.
	Sites    []*Site
	Silent   []error
	Untested int

	settings   *config.Config
	catalogue  catalogue.Catalogue
	server     *sites.Server
	options    Options
	controller adminclient.Client
}

// New finds the server, and the sites on which it answers.
func New(settings *config.Config, all catalogue.Catalogue, server config.Server, options Options) (_ *Tester, err error) {
	t := &Tester{settings: settings, catalogue: all, options: options, controller: adminclient.Client(settings.AdminSocket())}
	if _, err := t.controller.Status(); err != nil {
		return nil, err
	}
	if t.server, err = sites.Examine(server); err != nil {
		return nil, err
	}
	if !t.server.IsHere {
		return nil, fmt.Errorf("%s runs in another network namespace; run this command there, as root", server.Name)
	}
	if err := t.findSites(); err != nil {
		return nil, err
	}
	if len(t.Sites) == 0 {
		return nil, errors.Join(t.Silent...)
	}
	return t, nil
}

// Test tries each patch on site after site until one fires, since every probe that does costs a decoy. Then it
// tries the patches that fire on each site that none has been seen on.
func (t *Tester) Test(ctx context.Context, entries []catalogue.Entry) (verdicts []Verdict, err error) {
	var firing []catalogue.Entry
	for _, entry := range entries {
		verdict, err := t.testSites(ctx, entry)
		if err != nil {
			return verdicts, err
		}
		if verdicts = append(verdicts, verdict); verdict.Result == Fires {
			firing = append(firing, entry)
		}
	}
	// Traps come last, and are the likeliest to fire anywhere.
	slices.Reverse(firing)
	for _, site := range t.Sites {
		for i := 0; err == nil && !site.Fired && i < len(firing); i++ {
			_, err = t.testSite(ctx, firing[i], site)
		}
	}
	return verdicts, err
}

func (t *Tester) testSites(ctx context.Context, entry catalogue.Entry) (best Verdict, err error) {
	likely := slices.DeleteFunc(slices.Clone(t.Sites), func(site *Site) bool {
		_, found := t.server.Setting(entry.Patch, site.Site)
		return !found && t.options.Prefix == ""
	})
	if len(likely) == 0 {
		likely = t.Sites[:1]
	}
	for _, site := range likely {
		verdict, err := t.testSite(ctx, entry, site)
		if err != nil || verdict.Result == Fires || verdict.Result == Failed {
			return verdict, err
		}
		if best.Result == "" || (best.Result == Disabled && verdict.Result != Disabled) {
			best = verdict
		}
	}
	return best, nil
}

// testSite sends a patch's look-alikes, and then its probes until one reaches it.
func (t *Tester) testSite(ctx context.Context, entry catalogue.Entry, site *Site) (Verdict, error) {
	patch := entry.Patch
	verdict := func(result, format string, arguments ...any) (Verdict, error) {
		site.Fired = site.Fired || result == Fires
		return Verdict{patch.ID, t.server.Name, site.String(), result, fmt.Sprintf(format, arguments...)}, nil
	}
	if whyOff := t.catalogue.WhyOff(entry, t.server.Name, site.Host); whyOff != "" {
		return verdict(Disabled, "%s", whyOff)
	}
	if !t.server.IsHoneyPatched && !t.server.HasModule {
		return verdict(Unreachable, "the running %s has neither honey-patches nor Kipper's module", t.server.Name)
	}
	if !t.server.IsHoneyPatched && !entry.IsTrap() {
		return verdict(Unreachable, "%s is a stock build, which can have only traps", t.server.Name)
	}
	prefix, hasSetting := t.server.Setting(patch, site.Site)
	prefix = cmp.Or(t.options.Prefix, prefix)

	if _, record, err := t.send(ctx, site, patch, site.asSent(patch.LookAlikes, patch.Prefix, prefix)...); err != nil {
		return Verdict{}, err
	} else if record != nil && record.Patch == patch.ID {
		return verdict(Failed, "the look-alike %.80q set it off (incident %s)", record.Request, record.ID)
	}

	why := "its manifest has no probe"
	for i, each := range site.asSent(patch.Probes, patch.Prefix, prefix) {
		if err := t.awaitWarm(ctx); err != nil {
			return Verdict{}, err
		}
		answer, record, err := t.send(ctx, site, patch, each)
		switch {
		case err != nil:
			return Verdict{}, err
		case record == nil && i == 0:
			request, _, _ := strings.Cut(each.Request, "\n")
			why = fmt.Sprintf("%.60q got %d without reaching the patch", request, answer.Status)
		case record == nil:
		case record.Patch != patch.ID:
			return verdict(Fires, "but %s comes first, and takes its probe", record.Patch)
		case record.Outcome == incident.Failed:
			return verdict(Failed, "the hand-off failed: %s", record.Reason)
		case record.Outcome != incident.Decoy:
			return verdict(Fires, "but got no decoy: %s", record.Reason)
		case answer.Is(each.Unfixed):
			return verdict(Fires, "a decoy gave the unfixed answer")
		case !hasSetting:
			return verdict(Fires, "but the answer was %d, as the old server's would be without this: %s", answer.Status, patch.Needs)
		case entry.IsTrap() || strings.HasPrefix(patch.Honey, "None"):
			return verdict(Fires, "it reached a decoy, and the answer was %d, unlike the demo site's", answer.Status)
		default:
			return verdict(Fires, "it reached a decoy, and the answer was %d, unlike the demo site's, which has: %s", answer.Status, patch.Honey)
		}
	}
	switch {
	case entry.IsTrap():
		return verdict(Unreachable, "%s. A build from before traps needs `kipper-servers rebuild`", why)
	case !hasSetting:
		return verdict(Unreachable, "the configuration lacks what it needs: %s", patch.Needs)
	case patch.Prefix != "":
		why += fmt.Sprintf("; try `kipper patches test %s --prefix PATH`", patch.ID)
	}
	return verdict(Unreachable, "%s. It needs: %s", why, patch.Needs)
}

func (t *Tester) attempts() (count int64, err error) {
	status, err := t.controller.Status()
	for _, each := range status.Counts {
		count += each.Count
	}
	return count, err
}

// send returns the last request's answer, and the incident that any of them made for the patch.
func (t *Tester) send(ctx context.Context, site *Site, patch patches.Patch,
	requests ...patches.Probe) (answer probe.Result, record *evidence.Incident, err error) {
	before, err := t.attempts()
	if err != nil {
		return answer, nil, err
	}
	started := time.Now()
	var ports []uint16
	for _, request := range requests {
		if answer, err = site.target.Send(request); err != nil {
			return answer, nil, fmt.Errorf("testing %s: %w", patch.ID, err)
		}
		ports = append(ports, answer.SourcePort)
	}
	counted, err := poll(ctx, countWait, func() (bool, error) {
		after, err := t.attempts()
		return after > before, err
	})
	if !counted {
		return answer, nil, err
	}
	_, err = poll(ctx, storeWait, func() (bool, error) {
		records, err := store.List(t.settings.Database(), store.Filter{Since: started})
		i := slices.IndexFunc(records, func(each evidence.Incident) bool { return each.Test && slices.Contains(ports, each.SourcePort) })
		if i >= 0 && (records[i].Patch == patch.ID || patch.Server == catalogue.AnyServer) {
			record = &records[i]
		}
		return i >= 0, err
	})
	return answer, record, err
}

// awaitWarm gives the pool time to refill. If it does not, the incident says so.
func (t *Tester) awaitWarm(ctx context.Context) error {
	_, err := poll(ctx, warmWait, func() (bool, error) {
		status, err := t.controller.Status()
		for _, pool := range status.Pools {
			if pool.Server == t.server.Name && pool.Warm == 0 && pool.Error == "" && (status.Workers > 0 || !t.server.IsHoneyPatched) {
				return false, nil
			}
		}
		return true, err
	})
	return err
}

func poll(ctx context.Context, limit time.Duration, ready func() (bool, error)) (bool, error) {
	for deadline := time.Now().Add(limit); ; time.Sleep(10 * time.Millisecond) {
		done, err := ready()
		err = cmp.Or(err, ctx.Err())
		if done || err != nil || time.Now().After(deadline) {
			return done && err == nil, err
		}
	}
}
