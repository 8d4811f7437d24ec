package admit

import (
	"os"
	"path/filepath"
	"testing"
)

func loadedAlarm(t *testing.T, dir string) *Alarm {
	t.Helper()
	alarm, err := LoadAlarm(dir)
	if err != nil {
		t.Fatal(err)
	}
	return alarm
}

func TestAnAlarmOutlivesARestartUntilItIsCleared(t *testing.T) {
	dir := t.TempDir()
	alarm := loadedAlarm(t, dir)
	expect := func(want string) {
		t.Helper()
		if now, restarted := alarm.Reason(), loadedAlarm(t, dir).Reason(); now != want || restarted != want {
			t.Errorf("the reason is %q, and %q after a restart; want %q", now, restarted, want)
		}
	}
	expect("")
	alarm.Raise("a key was found")
	expect("a key was found")
	for range 2 {
		if err := alarm.Clear(); err != nil {
			t.Fatal(err)
		}
		expect("")
	}
}

func TestAnAlarmWhoseReasonWasLostStillDisarms(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "disarmed"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if loadedAlarm(t, dir).Reason() == "" {
		t.Error("hand-offs are armed")
	}
}

func TestAnAlarmWhoseFileIsBrokenStaysRaised(t *testing.T) {
	dir := t.TempDir()
	alarm := loadedAlarm(t, dir)
	// Even root can neither write, read nor remove a folder that holds another.
	if err := os.MkdirAll(filepath.Join(dir, "disarmed", "inner"), 0o700); err != nil {
		t.Fatal(err)
	}
	alarm.Raise("a key was found")
	if err := alarm.Clear(); err == nil || alarm.Reason() == "" {
		t.Errorf("clearing gave %v, and left the reason %q", err, alarm.Reason())
	}
	if _, err := LoadAlarm(dir); err == nil {
		t.Error("an unreadable alarm was loaded")
	}
}
