package prepare

import (
	"cmp"
	"context"
	"errors"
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
	if err := s.search(ctx, calls.Search{ReadConfig: !isCovered && !s.began.After(asked)}, generation, manifest); err != nil {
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
	err = s.search(ctx, calls.Search{ReadIfRunning: s.began.IsZero() || s.failure != nil}, 0)
	return s.known, s.ContentVersion(), err
}

// search keeps what was learned even if the task then failed, since a worker may hold it.
func (s *Server) search(ctx context.Context, asked calls.Search, generation uint64, manifest ...*os.File) (err error) {
	if s.known == nil {
		if s.known, err = linux.Memfd("secrets"); err != nil {
			return err
		}
	}
	began := time.Now()
	asked.Server = s.task
	finds, files, err := child.FetchFromTask(ctx, calls.FindSecrets, asked, append([]*os.File{s.known}, manifest...)...)
	defer linux.CloseAll(files...)
	if finds.TooMany {
		err = TooMany{errors.New(finds.Error)}
	} else if finds.Error != "" {
		err = errors.New(finds.Error)
	}
	if finds.Saved && files != nil {
		s.known, files[0], s.edits = files[0], nil, finds.Edits
		s.contentVersion.Store(int64(finds.ContentVersion))
	}
	if err == nil && manifest != nil && (s.found.Texts == nil || s.foundAt != s.edits) {
		s.found, s.foundAt, files[1], files[2] = Found{files[1], files[2]}, s.edits, nil, nil
	}
	if asked.ReadConfig || finds.HasRead {
		s.began, s.ended, s.failure, s.failedFor = began, time.Now(), err, cmp.Or(generation, finds.Generation)
		s.lastReading.Store(&finds)
	}
	if err == nil {
		s.cover(finds.Generation, "")
	}
	return err
}

// ContentVersion grows whenever a credential becomes known that a page could hold. It never waits.
func (s *Server) ContentVersion() int { return int(s.contentVersion.Load()) }

// LooksUnchanged reports whether the last reading succeeded, and its files seem as they were. It is far
// quicker than a reading, and foretells only that the next will succeed: it never stands in for one.
func (s *Server) LooksUnchanged() bool {
	last := s.lastReading.Load()
	return last != nil && last.Listed.Holds() && s.running.Holds(last.Config)
}
