package demo

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/display"
	"kipper/controller/recorder/store"
	"kipper/controller/tool/probe"
	"kipper/patches"
)

const timedHandoffs = 21

// NoLeases is a setting for Attack, which looks for an incident of its own.
const NoLeases = `decoys.lease = "0s"`

// Exploit is a probe that this site hands off.
func (d *Demo) Exploit() patches.Probe {
	patch, _ := patches.Find(d.kind.Demo.Headline)
	return patch.Probes[0]
}

// Attack sends the exploit once the pool is full, and fails unless a decoy answers it.
// On a busy machine an attempt can be refused, so it makes up to three.
func (d *Demo) Attack(ctx context.Context) (result probe.Result, record evidence.Incident, err error) {
	for range 3 {
		if result, record, err = d.attackOnce(ctx); record.Outcome != incident.Refused {
			break
		}
		// After a timeout a worker does not ask for one second.
		time.Sleep(time.Second)
	}
	return result, record, err
}

func (d *Demo) attackOnce(ctx context.Context) (probe.Result, evidence.Incident, error) {
	if err := d.AwaitWarm(ctx); err != nil {
		return probe.Result{}, evidence.Incident{}, err
	}
	sent := time.Now()
	result, err := d.Target(true).Send(d.Exploit())
	if err != nil {
		return result, evidence.Incident{}, err
	}
	var found []evidence.Incident
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Second, fmt.Errorf("the exploit got status %d and left no incident", result.Status))
	defer cancel()
	if err := d.await(ctx, func() (_ bool, err error) {
		found, err = store.List(d.Config.Database(), store.Filter{Since: sent, Newest: 1})
		return len(found) == 1 && found[0].SourcePort == result.SourcePort, err
	}); err != nil {
		return result, evidence.Incident{}, err
	}
	if found[0].Outcome != incident.Decoy || !result.Is(d.Exploit().Unfixed) {
		err = fmt.Errorf("the exploit got status %d and the outcome %q: %s", result.Status, found[0].Outcome, found[0].Reason)
	}
	return result, found[0], err
}

type teller struct{ io.Writer }

func (t teller) say(format string, arguments ...any) { fmt.Fprintf(t, "\n"+format+"\n", arguments...) }

// quote shows the first lines of a request or an answer, without binary noise.
func (t teller) quote(margin string, text []byte, maxLines int) {
	readable := strings.Map(func(r rune) rune {
		if r != '\n' && (r < ' ' || r > '~') {
			return -1
		}
		return r
	}, string(text))
	lines := slices.DeleteFunc(strings.Split(readable, "\n"), func(line string) bool { return line == "" })
	for _, line := range lines[:min(len(lines), maxLines)] {
		fmt.Fprintf(t, "   %s %.90s\n", margin, line)
	}
}

// Tell shows the traps, and then what an attacker sees of a stock site and of a honey-patched one.
func Tell(ctx context.Context, options Options, output io.Writer) error {
	t := teller{output}
	options.Variants = slices.DeleteFunc(slices.Clone(options.Variants), func(variant string) bool { return variant == withModule })
	if err := t.tellOfTraps(ctx, options); err != nil {
		return err
	}
	t.say("The second step is a honey-patched %s, which also traps attacks on the server's own flaws.", options.Server)
	options.Settings = append(options.Settings, NoLeases)
	honey, err := Start(ctx, options)
	if err != nil {
		return err
	}
	defer honey.Close()
	options.Stock = true
	stock, err := Start(ctx, options)
	if err != nil {
		return err
	}
	defer stock.Close()

	ordinary, err := honey.Target(true).Send(patches.Probe{Request: "GET /index.html"})
	if err != nil {
		return err
	}
	t.say("5. An ordinary request never meets Kipper (%.1f ms).", incident.Milliseconds(ordinary.Elapsed))
	t.quote(">", []byte("GET /index.html HTTP/1.1"), 1)
	t.quote("<", ordinary.Raw, 1)

	patch, _ := patches.Find(honey.kind.Demo.Headline)
	fixed, err := stock.Target(true).Send(honey.Exploit())
	if err != nil {
		return err
	}
	t.say("6. %s: %s.\n   The plain fix tells the attacker at once that it failed.", patch.ID, patch.Summary)
	t.quote(">", []byte(probe.Text(honey.Exploit(), "localhost")), 4)
	t.quote("<", fixed.Raw, 1)

	fooled, first, err := honey.Attack(ctx)
	if err != nil {
		return err
	}
	t.say("7. Against the honey-patch it seems to work. This comes from a decoy, and is false:")
	t.quote("<", fooled.Raw, 1)
	t.quote("<", fooled.Body, 12)

	t.say("8. The security team sees:\n")
	display.Describe(output, first)

	var handoffs, roundTrips []float64
	for range timedHandoffs {
		result, record, err := honey.Attack(ctx)
		if err != nil {
			return err
		}
		handoffs, roundTrips = append(handoffs, record.HandoffMS), append(roundTrips, incident.Milliseconds(result.Elapsed))
	}
	t.say("Median hand-off: %.1f ms over %d more (the attacker's round trip over TLS: %.1f ms).",
		median(handoffs), timedHandoffs, median(roundTrips))
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
