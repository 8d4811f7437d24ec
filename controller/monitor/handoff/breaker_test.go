package handoff

import (
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

var (
	one, other = netip.MustParseAddr("198.18.0.1"), netip.MustParseAddr("198.18.0.2")
	errStage   = errors.New("it broke")
)

func TestOnlyAStreakInOneStageTripsTheBreaker(t *testing.T) {
	var b breaker
	for range 2 {
		b.reset()
		for _, stage := range []string{"dump", "redact", "verify", "dump", "redact"} {
			b.failed(stage, one, errStage)
		}
	}
	if !b.admits(one) || b.hindrance() != nil {
		t.Error("it has tripped early")
	}
	if b.failed("dump", one, errStage); b.admits(one) || !errors.Is(b.hindrance().error, errStage) {
		t.Error("it has not tripped")
	}
}

func TestATrippedBreakerLetsOneTrialThroughAfterEachPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b breaker
		for _, source := range []netip.Addr{one, other, one} {
			b.failed("restore", source, errStage)
		}
		for _, pause := range []time.Duration{30, 60, 120, 240, 300, 300} {
			time.Sleep(pause*time.Second - time.Millisecond)
			early := b.admits(other)
			time.Sleep(time.Millisecond)
			if trial, second := b.admits(other), b.admits(other); early || !trial || second {
				t.Fatalf("after %d s: early %v, trial %v, second %v", pause, early, trial, second)
			}
			b.failed("restore", other, errStage)
		}
		if !b.reset() || !b.admits(one) || b.hindrance() != nil {
			t.Error("a success does not end the pause")
		}
	})
}
