package admit

import (
	"encoding/binary"
	"net/netip"
	"testing"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
)

var address = netip.MustParseAddr

func usualPlan() plan.Plan {
	return plan.Plan{Mode: plan.Decoy, Admission: config.Default().Admission.Planned()}
}

func TestJudge(t *testing.T) {
	settings := usualPlan()
	settings.Admission.Ignore = plan.Networks{netip.MustParsePrefix("198.18.1.0/24")}
	settings.Admission.SharedProxies = plan.Networks{netip.MustParsePrefix("2001:db8:1::/48")}
	from := func(text string) Attempt {
		return Attempt{Source: address(text), Peer: address(text)}
	}
	with := func(change func(*Attempt)) Attempt {
		attempt := from("198.18.0.1")
		change(&attempt)
		return attempt
	}
	gate := NewGate(&settings)
	for attempt, want := range map[Attempt]incident.Outcome{
		from("198.18.0.1"):                             incident.Decoy,
		from("198.18.1.9"):                             Ignored,
		from("2001:db8:1::5"):                          incident.Observed,
		with(func(a *Attempt) { a.PatchIsOff = true }): Ignored,
		with(func(a *Attempt) { a.Browser = true }):    incident.Observed,
		with(func(a *Attempt) { a.Forwarded = true }):  incident.Observed,
		with(func(a *Attempt) { a.Source, a.Forwarded = address("198.18.1.9"), true }): Ignored,
		with(func(a *Attempt) { a.Peer, a.Forwarded = address("198.18.1.9"), true }):   incident.Observed,
		with(func(a *Attempt) { a.Loan, a.Obstacle = &Loan{}, "lending is off" }):      incident.Refused,
		with(func(a *Attempt) { a.Obstacle = "kernel TLS" }):                           incident.Refused,
	} {
		if got := gate.Judge(attempt); got.Outcome != want {
			t.Errorf("%+v: got %v, want %s", attempt, got, want)
		}
	}
}

func TestJudgeLoans(t *testing.T) {
	settings := usualPlan()
	settings.Admission.Lend = true
	client, proxy := address("198.18.0.1"), address("198.18.2.1")
	settings.Admission.SharedProxies = plan.Networks{netip.PrefixFrom(proxy, 32)}
	for i, each := range []struct {
		peer netip.Addr
		loan Loan
		want incident.Outcome
	}{
		{client, Loan{Cacheable: true}, incident.Decoy},
		{proxy, Loan{Cacheable: true}, incident.Observed},
		{proxy, Loan{}, incident.Decoy},
		{proxy, Loan{Cacheable: true, Patch: plan.Patch{PathIsProbe: true}}, incident.Decoy},
		{client, Loan{Patch: plan.Patch{CannotReplay: true}}, incident.Observed},
		{proxy, Loan{BrowsersRequest: true}, incident.Observed},
		{client, Loan{BrowsersConnection: true}, incident.Observed},
		{proxy, Loan{BrowsersConnection: true}, incident.Decoy},
		{proxy, Loan{Cacheable: true, OfWrittenFile: true}, incident.Decoy},
		{client, Loan{Unlent: "too large"}, incident.Refused},
	} {
		attempt := Attempt{Source: client, Peer: each.peer, Browser: true, Obstacle: "it must stay", Loan: &each.loan}
		if got := NewGate(&settings).Judge(attempt); got.Outcome != each.want {
			t.Errorf("case %d: got %v, want %s", i, got, each.want)
		}
	}
	if got := NewGate(&settings).Judge(Attempt{Source: proxy, Peer: proxy, Loan: &Loan{OfWrittenFile: true}}); got.Outcome != incident.Observed {
		t.Errorf("a user whom the proxy does not name got %v", got)
	}
}

func TestOneSourceOrPrefixHoldsOnlyItsShare(t *testing.T) {
	settings := usualPlan()
	gate, entered := NewGate(&settings), 0
	for _, source := range []string{"2001:db8::1", "2001:db8::2", "2001:db8:0:1::1", "2001:db8:0:2::1"} {
		for gate.Enter(address(source)) == "" {
			entered++
		}
	}
	if entered != settings.Admission.PrefixAtOnce || gate.Enter(address("2001:db8:1::1")) != "" {
		t.Errorf("one prefix got %d decoys, or another got none", entered)
	}
	if gate.Leave(address("2001:db8::1")); gate.Enter(address("2001:db8:0:2::1")) != "" {
		t.Error("a share was not given back")
	}
}

func nth(n int) netip.Addr {
	bytes := address("2001:db8::").As16()
	binary.BigEndian.PutUint32(bytes[4:], uint32(n))
	return netip.AddrFrom16(bytes)
}

func TestRatesOverTenMinutes(t *testing.T) {
	for name, test := range map[string]struct {
		source    func(turn int) netip.Addr
		pause     time.Duration
		perMinute int
	}{
		"one address, fast":              {func(int) netip.Addr { return nth(0) }, 10 * time.Millisecond, 10},
		"one address, under prefix rate": {func(int) netip.Addr { return nth(0) }, 1100 * time.Millisecond, 10},
		"many addresses of one prefix":   {func(turn int) netip.Addr { return nth(turn % 1000) }, 10 * time.Millisecond, 60},
	} {
		limiter, allowed := NewLimiter(10, 60), 0
		for turn := 0; time.Duration(turn)*test.pause < 10*time.Minute; turn++ {
			if limiter.Allow(test.source(turn), time.Duration(turn)*test.pause) {
				allowed++
			}
		}
		// One minute's allowance comes as a burst at the start.
		if want := 11 * test.perMinute; allowed < want-2 || allowed > want+1 {
			t.Errorf("%s: %d were allowed, want about %d", name, allowed, want)
		}
	}
}

func TestAScannerCannotCrowdASlowSourceOutOfTheBudget(t *testing.T) {
	budget, scanners, slow := newBudget(120), 0, 0
	try := func(source netip.Addr, now time.Duration, count *int) {
		if budget.covers(source, now) {
			budget.spend(now)
			*count++
		}
	}
	for now := time.Duration(0); now < 10*time.Minute; now += 100 * time.Millisecond {
		try(nth(0), now, &scanners)
		if now%(3*time.Second) == 0 {
			try(address("198.18.0.1"), now, &slow)
		}
	}
	// Ten seconds' allowance comes as a burst at the start.
	if slow != 200 || scanners+slow < 1219 || scanners+slow > 1221 {
		t.Errorf("the slow source got %d of 200, and the scanner %d; want 1220 in all", slow, scanners)
	}
}

func TestAHeavySourceIsNotForgottenInAFloodOfOthers(t *testing.T) {
	limiter, heavy := NewLimiter(10, 60), address("198.18.0.1")
	for limiter.Allow(heavy, 0) {
	}
	for n := range 3_000_000 {
		limiter.Allow(netip.AddrFrom16([16]byte{0x20, 1, byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)}), 0)
	}
	if limiter.Allow(heavy, 0) {
		t.Error("it was")
	}
}

func BenchmarkLimiterWithAMillionSources(b *testing.B) {
	limiter, turn := NewLimiter(20, 60), 0
	for b.Loop() {
		turn++
		limiter.Allow(nth(turn%1_000_000*2654435761), time.Duration(turn)*time.Microsecond)
	}
	b.ReportMetric(float64(turn)/b.Elapsed().Seconds(), "decisions/s")
}
