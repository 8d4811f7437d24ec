package prepare

import (
	"cmp"
	"context"
	"os"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/monitor/child"
)

const (
	maxGenerations = 1024
	// The workers of one reload share a failed reading, and a later retry gets a new one.
	failureLifetime = 500 * time.Millisecond
)

// TooMany is the error of a search that has kept none of its finds.
type TooMany struct{ error }

// Found is what to replace in a baseline. Texts is the same file until more is found.
type Found struct{ Texts, Honeytokens *os.File }

// secrets is what the searches have found so far. Its files close once nothing refers to them.
type secrets struct {
	known *os.File
	// edits is the count of the last search, and foundAt that of the one which wrote found.
	edits, foundAt int
	found          Found
	// began and ended are those of the last reading of the configuration, and failure its error.
	began, ended time.Time
	failure      error
	failedFor    uint64
	// covered has the generations that a reading has covered, with the last environment that was searched.
	covered map[uint64]string
}

// For returns what to replace in a worker's baseline. It has the configuration read once for each
// generation. A worker with an older libhp has the generation 0, and so needs a reading of its own.
func (s *Server) For(ctx context.Context, generation uint64, environment string, manifest *os.File) (Found, error) {
	asked := time.Now()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	searched, isCovered := s.covered[generation]
	if isCovered && searched == environment && s.foundAt == s.edits {
		return s.found, nil
	}
	if !isCovered && s.failure != nil && (s.began.After(asked) || (s.failedFor == generation && time.Since(s.ended) < failureLifetime)) {
		return Found{}, s.failure
	}
	files, err := memfds("texts", "honeytokens")
	if err != nil {
		return Found{}, err
	}
	err = s.search(ctx, generation, !isCovered && !s.began.After(asked), manifest, files[0], files[1])
	if err = cmp.Or(err, seal(files)); err == nil && (s.found.Texts == nil || s.foundAt != s.edits) {
		s.found, s.foundAt = Found{files[0], files[1]}, s.edits
	} else {
		linux.CloseAll(files...)
	}
	if err != nil {
		return Found{}, err
	}
	s.cover(generation, environment)
	return s.found, nil
}

func (s *Server) cover(generation uint64, environment string) {
	if s.covered == nil || len(s.covered) >= maxGenerations {
		s.covered = map[uint64]string{}
	}
	if generation != 0 {
		s.covered[generation] = environment
	}
}

// forContent has the secrets' files read again. The configuration is read only if that has not yet
// been done and the server runs: the server's own check could disturb its start.
func (s *Server) forContent(ctx context.Context) (known *os.File, version int, err error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var generation uint64
	var isDue bool
	if s.began.IsZero() || s.failure != nil {
		generation, isDue = s.running.Generation()
	}
	if err = s.search(ctx, generation, isDue); err == nil && isDue {
		s.cover(generation, "")
	}
	return s.known, s.ContentVersion(), err
}

// search keeps what was learned even if the task then failed, since a worker may hold it.
func (s *Server) search(ctx context.Context, generation uint64, readConfig bool, forWorker ...*os.File) error {
	next, err := linux.Memfd("secrets")
	if err != nil {
		return err
	}
	began := time.Now()
	files := append([]*os.File{cmp.Or(s.known, next), next}, forWorker...)
	finds, err := child.RunTask(ctx, calls.FindSecrets, calls.Search{Server: s.task, ReadConfig: readConfig}, files...)
	if finds.Saved {
		s.known, s.edits = next, finds.Edits
		s.contentVersion.Store(int64(finds.ContentVersion))
	} else {
		next.Close()
	}
	if finds.TooMany {
		err = TooMany{err}
	}
	if readConfig {
		s.began, s.ended, s.failure, s.failedFor = began, time.Now(), err, generation
		s.stamps.Store(&finds.Stamps)
	}
	return err
}

// ContentVersion grows whenever a credential becomes known that a page could hold. It never waits.
func (s *Server) ContentVersion() int { return int(s.contentVersion.Load()) }

// LooksUnchanged reports whether the last reading succeeded, and its files seem as they were. It is far
// quicker than a reading, and foretells only that the next will succeed: it never stands in for one.
func (s *Server) LooksUnchanged() bool {
	last := s.stamps.Load()
	return last != nil && last.Hold()
}
