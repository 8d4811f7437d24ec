package monitor

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"kipper/decoy-images/honey"
)

// Honeytokens follow from the seed, so with another one, those that were handed out before would
// not be recognised. Only a controller writes the spare, which thus also shows that one has run.
const seedName, spareSeedName = "seed", "seed.spare"

// Seed returns the installation's seed for honey data, making it on first use.
func Seed(stateDir string) (seed honey.Seed, err error) {
	for _, name := range []string{seedName, spareSeedName} {
		path := filepath.Join(stateDir, name)
		saved, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && len(saved) != len(seed) {
			err = fmt.Errorf("%s is damaged\nhint: remove it; unless %s or %s is left, all honey data then changes", path, seedName, spareSeedName)
		}
		copy(seed[:], saved)
		return seed, err
	}
	_, _ = rand.Read(seed[:])
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return seed, err
	}
	return seed, renameio.WriteFile(filepath.Join(stateDir, seedName), seed[:], 0o600)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// takeSeed is Seed for a controller that is starting. It tells of what has gone since the last one ran.
func takeSeed(reports *reporting) (honey.Seed, error) {
	dir, database := reports.Config.StateDir, reports.Config.Database()
	hasSeed, hasSpare := exists(filepath.Join(dir, seedName)), exists(filepath.Join(dir, spareSeedName))
	seed, err := Seed(dir)
	if err != nil {
		return seed, err
	}
	if hasSpare && reports.storeIsNew {
		reports.Recorder.Alert(database + " was missing or empty, and a new store is started; earlier incidents are gone")
	}
	if !hasSeed && !hasSpare && !reports.storeIsNew {
		reports.Recorder.Alert("the seed and its spare were missing from " + dir + ", so all honeytokens are new; export them again")
	}
	spare := filepath.Join(dir, spareSeedName)
	if saved, _ := os.ReadFile(spare); !bytes.Equal(saved, seed[:]) {
		// If this fails, as on a full disk, the keeper tries again and reports it.
		_ = renameio.WriteFile(spare, seed[:], 0o600)
	}
	return seed, nil
}

// seedFile is one of the two files that hold the seed.
type seedFile struct {
	path string
	seed honey.Seed
}

// mend leaves a file with another seed, which an admin may have put there for the next start.
func (f seedFile) mend() (mended bool, err error) {
	if exists(f.path) {
		return false, nil
	}
	return true, renameio.WriteFile(f.path, f.seed[:], 0o600)
}
