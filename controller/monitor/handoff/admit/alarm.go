package admit

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
)

// Alarm stops all hand-offs until an admin re-arms them. It outlives a restart.
type Alarm struct {
	path string

	mutex  sync.Mutex
	reason string
}

// LoadAlarm reads the alarm of a state folder.
func LoadAlarm(stateDir string) (*Alarm, error) {
	alarm := &Alarm{path: filepath.Join(stateDir, "disarmed")}
	text, err := os.ReadFile(alarm.path)
	if errors.Is(err, fs.ErrNotExist) {
		return alarm, nil
	}
	// A full disk leaves the file empty.
	if alarm.reason = string(text); alarm.reason == "" {
		alarm.reason = "the reason could not be saved"
	}
	return alarm, err
}

// Raise disarms hand-offs.
func (a *Alarm) Raise(reason string) {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	a.reason = reason
	slog.Error("ALARM: hand-offs are disarmed until `kipper rearm`", "reason", reason)
	if err := os.WriteFile(a.path, []byte(reason), 0o600); err != nil {
		slog.Error("the alarm will not outlive a restart", "error", err)
	}
}

// Reason is empty while hand-offs are armed.
func (a *Alarm) Reason() string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	return a.reason
}

// Clear re-arms hand-offs.
func (a *Alarm) Clear() error {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if err := os.Remove(a.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	a.reason = ""
	return nil
}
