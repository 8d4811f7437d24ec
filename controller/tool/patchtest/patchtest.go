// Package patchtest sends the manifests' requests to the admin's own server, and says of each patch
// whether it works with that server's configuration.
package patchtest

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/serverconf"
	"kipper/controller/recorder/store"
	"kipper/controller/task/production"
	"kipper/controller/tool/adminclient"
	"kipper/controller/tool/catalogue"
	"kipper/controller/tool/probe"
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

// Verdict is what was seen of one patch.
type Verdict struct {
	ID     string `json:"id"`
	Server string `json:"server"`
	Result string `json:"result"`
	Reason string `json:"reason"`
}

// Options narrow a test. All are optional.
type Options struct {
	// Port picks one of the server's listening ports, and Host one of its sites.
	Port uint16
	Host string
	// Prefix is the path to probe, in place of the one found in the configuration.
	Prefix string
}

// Tester tests one server.
type Tester struct {
	settings   *config.Config
	server     config.Server
	options    Options
	controller adminclient.Client
	statements serverconf.Statements
	target     probe.Target
	isStock    bool
	// Banner is the server's Server header.
	Banner string
}

// New finds the server, and a port on which it answers.
func New(settings *config.Config, server config.Server, options Options) (_ *Tester, err error) {
	t := &Tester{settings: settings, server: server, options: options, controller: adminclient.Client(settings.AdminSocket())}
	if _, err := t.controller.Status(); err != nil {
		return nil, err
	}
	resolved, err := production.Resolve(server)
	if err != nil {
		return nil, err
	}
	addresses, err := listeners(resolved)
	if err != nil {
		return nil, err
	}
	configuration, err := resolved.ReadConfig()
	if err != nil {
		return nil, err
	}
	t.statements = configuration.Statements
	t.isStock = production.IsStock(resolved.Executable)
	for _, address := range addresses {
		if options.Port != 0 && address.Port() != options.Port {
			continue
		}
		if settings.Admission.Ignore.Planned().Contain(address.Addr()) {
			err = fmt.Errorf("admission.ignore lists %s, which the probes would come from", address.Addr())
			continue
		}
		for _, tls := range []bool{true, false} {
			t.target = probe.Target{Address: address, Host: cmp.Or(options.Host, "localhost"), TLS: tls, Timeout: requestTimeout}
			if result, err := t.target.Send(patches.Probe{Request: "HEAD /"}); err == nil && result.Status != 0 {
				t.Banner, t.target.Dial = result.Header.Get("Server"), t.dialAsTest
				return t, nil
			}
		}
		err = fmt.Errorf("%s gives no HTTP answer at %s\nhint: name another port or site with --port and --host", server.Name, address)
	}
	return nil, cmp.Or(err, fmt.Errorf("%s does not listen on port %d, but at %v", server.Name, options.Port, addresses))
}

// Address is where the requests go.
func (t *Tester) Address() netip.AddrPort { return t.target.Address }

func (t *Tester) dialAsTest(address netip.AddrPort) (net.Conn, error) {
	conn, err := net.DialTimeout("tcp", address.String(), requestTimeout)
	if err != nil {
		return nil, err
	}
	if err := t.controller.ExpectTest(conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// Test sends a patch's look-alikes, and then its probes until one reaches a decoy. One is enough,
// and more would use up the rate limit that the test shares with every local client.
func (t *Tester) Test(ctx context.Context, entry catalogue.Entry, whyOff string) (Verdict, error) {
	patch := entry.Patch
	verdict := func(result, format string, arguments ...any) (Verdict, error) {
		return Verdict{patch.ID, t.server.Name, result, fmt.Sprintf(format, arguments...)}, nil
	}
	if whyOff != "" {
		return verdict(Disabled, "%s", whyOff)
	}
	if t.isStock && !entry.IsTrap() {
		return verdict(Unreachable, "%s is a stock build, which can have only traps", t.server.Name)
	}
	prefix, hasSetting := findSetting(patch, t.statements)
	prefix = cmp.Or(t.options.Prefix, prefix)

	lookAlikes := moved(patch.LookAlikes, patch.Prefix, prefix)
	if _, record, err := t.send(ctx, patch, lookAlikes...); err != nil {
		return Verdict{}, err
	} else if record != nil && record.Patch == patch.ID {
		return verdict(Failed, "the look-alike %.80q set it off (incident %s)", record.Request, record.ID)
	}

	why := "its manifest has no probe"
	for i, each := range moved(patch.Probes, patch.Prefix, prefix) {
		if err := t.awaitWarm(ctx); err != nil {
			return Verdict{}, err
		}
		answer, record, err := t.send(ctx, patch, each)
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
			return verdict(Fires, "but the decoy answered %d, as the old server would without this: %s", answer.Status, patch.Needs)
		default:
			return verdict(Fires, "a decoy answered %d, unlike the demo site's; its honey data is: %s", answer.Status, patch.Honey)
		}
	}
	if entry.IsTrap() {
		return verdict(Unreachable, "%s; try --host or --port. A stock server needs Kipper's module, and an older build `kipper-servers rebuild`", why)
	}
	if !hasSetting {
		return verdict(Unreachable, "the configuration lacks what it needs: %s", patch.Needs)
	}
	return verdict(Unreachable, "%s; try --host, --port or --prefix. It needs: %s", why, patch.Needs)
}

func (t *Tester) attempts() (count int64, err error) {
	status, err := t.controller.Status()
	for _, each := range status.Counts {
		count += each.Count
	}
	return count, err
}

// send returns the last request's answer, and the incident that any of them made for the patch.
func (t *Tester) send(ctx context.Context, patch patches.Patch,
	requests ...patches.Probe) (answer probe.Result, record *evidence.Incident, err error) {
	before, err := t.attempts()
	if err != nil {
		return answer, nil, err
	}
	started := time.Now()
	var ports []uint16
	for _, request := range requests {
		if answer, err = t.target.Send(request); err != nil {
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
			if pool.Server == t.server.Name && pool.Warm == 0 && pool.Error == "" && (status.Workers > 0 || t.isStock) {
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
