package handoff

import (
	"errors"
	"maps"
	"net/netip"
	"sync"
	"time"
)

const (
	testWait         = 30 * time.Second
	maxExpectedTests = 4096
)

// Tests are the connections that root has said are its own. Nothing in a request can add one.
type Tests struct {
	mutex sync.Mutex
	until map[netip.AddrPort]time.Time
}

func plain(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr().Unmap().WithZone(""), address.Port())
}

// Expect marks the next attempt from that address and port, if it comes within 30 seconds.
func (t *Tests) Expect(source netip.AddrPort) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.until == nil {
		t.until = map[netip.AddrPort]time.Time{}
	}
	maps.DeleteFunc(t.until, func(_ netip.AddrPort, until time.Time) bool { return time.Now().After(until) })
	if len(t.until) == maxExpectedTests {
		return errors.New("4,096 tests are expected already")
	}
	t.until[plain(source)] = time.Now().Add(testWait)
	return nil
}

func (t *Tests) claim(source netip.AddrPort) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	until := t.until[plain(source)]
	delete(t.until, plain(source))
	return time.Now().Before(until)
}
