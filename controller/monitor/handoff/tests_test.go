package handoff

import (
	"net/netip"
	"testing"
	"time"
)

func TestAMarkServesOneConnectionOnce(t *testing.T) {
	var tests Tests
	own, late := netip.MustParseAddrPort("198.18.0.7:4000"), netip.MustParseAddrPort("198.18.0.7:4002")
	if tests.Expect(own) != nil || tests.Expect(late) != nil {
		t.Fatal("no room")
	}
	tests.until[late] = time.Now()
	for _, step := range []struct {
		source string
		marked bool
	}{{"198.18.0.7:4001", false}, {"198.18.0.8:4000", false}, {"[::ffff:198.18.0.7]:4000", true}, {"198.18.0.7:4000", false}, {"198.18.0.7:4002", false}} {
		if tests.claim(netip.MustParseAddrPort(step.source)) != step.marked {
			t.Errorf("%+v", step)
		}
	}
}
