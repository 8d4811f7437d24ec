package monitor

import (
	"context"
	"os"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/problem"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/handoff"
)

// trapSetter has what the last task gave. Earlier files close once nothing refers to them.
type trapSetter struct {
	sync.Mutex
	calls.Traps
	files   []*os.File
	retryAt time.Time
}

// setTraps has them set again if they are to be read anew, or a snapshot or a table has changed.
func (m *monitor) setTraps(ctx context.Context, anew bool) error {
	t := &m.trapSetter
	t.Lock()
	defer t.Unlock()
	if !m.Plan.HasTraps || (!anew && (time.Now().Before(t.retryAt) || (t.Files != nil && t.Files.Holds()))) {
		return nil
	}
	set, files, err := child.FetchFromTask(ctx, calls.SetTraps, calls.Server{Settings: m.settings, Seed: m.Plan.Seed})
	if err != nil {
		t.Files, t.retryAt = nil, time.Now().Add(retryInterval)
		m.Problems.Set("traps", problem.Of("traps", err, "remove what is in the file's place, or make room on the disk"))
		return err
	}
	t.Traps, t.files = set, files
	m.Traps.Store(&handoff.Traps{IDs: set.IDs, Book: files[0]})
	m.Problems.Set("traps", set.Problems...)
	return nil
}

func (t *trapSetter) close() {
	t.Lock()
	defer t.Unlock()
	for _, table := range t.Tables {
		os.Remove(table)
	}
	linux.CloseAll(t.files...)
}
