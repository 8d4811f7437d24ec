package monitor

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/problem"
)

// This file puts back the files that somebody deletes under a running controller, and says so. It
// also posts the recorder's lasting problems.

const keepInterval = time.Second

// keptFile is one that the controller can make again.
type keptFile struct {
	path string
	mend func() (mended bool, err error)
}

func (m *monitor) keptFiles(workers *socket, admits admitsLink, commands *socket) []keptFile {
	// The sockets come first, as they make their folders.
	files := []keptFile{{workers.path, workers.mend}, {commands.path, commands.mend}, {admits.path, admits.mend}}
	for _, path := range []string{m.Plan.Seed.Path, m.Plan.Seed.SparePath} {
		files = append(files, keptFile{path, func() (bool, error) {
			// A file with another seed stays, as an admin may have put it there for the next start.
			if _, err := os.Lstat(path); err == nil {
				return false, nil
			}
			return true, renameio.WriteFile(path, m.Plan.Seed.Value, 0o600)
		}})
	}
	return files
}

func (m *monitor) keep(ctx context.Context, files []keptFile) {
	for {
		select {
		case <-time.After(keepInterval):
			m.check(ctx, files)
		case <-m.options.ReopenLogs:
			// A recorder that does not answer is replaced, and the next opens them anyway.
			_ = calls.ReopenLogs.Send(ctx, m.Recorder, ipc.None{})
		case <-ctx.Done():
			return
		}
	}
}

func (m *monitor) check(ctx context.Context, files []keptFile) {
	var problems []problem.Problem
	for _, file := range files {
		if mended, err := file.mend(); err != nil {
			err = fmt.Errorf("it is gone, and cannot be made again: %w", err)
			problems = append(problems, problem.Of(file.path, err, "remove what is in its place, or make room on the disk"))
		} else if mended {
			m.Recorder.Alert(file.path + " was deleted or changed; the controller has put it back")
		}
	}
	m.Problems.Set("files", problems...)
	report, err := m.Recorder.Report(ctx)
	if err != nil && ctx.Err() == nil {
		report.Problems = []problem.Problem{problem.Of("recording", err, "wait 10 seconds for another recorder; the log says why one fails")}
	}
	m.Problems.Set("recorder", report.Problems...)
}
