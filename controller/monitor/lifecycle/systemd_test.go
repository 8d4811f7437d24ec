package lifecycle

import (
	"context"
	"net"
	"path/filepath"
	"testing"
	"time"
)

func TestTheWatchdogIsNotFedWhileTheControllerStops(t *testing.T) {
	address := &net.UnixAddr{Name: filepath.Join(t.TempDir(), "notify")}
	manager, err := net.ListenUnixgram("unixgram", address)
	if err != nil {
		t.Fatal(err)
	}
	defer manager.Close()
	_ = manager.SetReadDeadline(time.Now().Add(time.Minute))
	t.Setenv("NOTIFY_SOCKET", address.Name)
	// With an ended context, the feeding makes one round.
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var systemd Systemd
	isFed := func() (fed bool) {
		t.Setenv("WATCHDOG_USEC", "3600000000")
		systemd.FeedWatchdog(ended)
		notify("STATUS=last")
		for message := make([]byte, 100); ; {
			size, err := manager.Read(message)
			if err != nil || string(message[:size]) == "STATUS=last" {
				return fed
			}
			fed = fed || string(message[:size]) == "WATCHDOG=1"
		}
	}

	if systemd.Pause(); isFed() {
		t.Error("it is fed during a stop")
	}
	if systemd.Starting(); !isFed() {
		t.Error("it is not fed during a start")
	}
}
