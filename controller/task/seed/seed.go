// Package seed keeps the installation's seed for honey data.
package seed

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"kipper/controller/common/plan"
	"kipper/decoy-images/honey"
)

// Honeytokens follow from the seed, so with another one, those that were handed out before would
// not be recognised.
const seedName, spareSeedName = "seed", "seed.spare"

// Load returns it, making it on first use.
func Load(stateDir string) (seed honey.Seed, err error) {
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

// Plan is Load for a controller that is starting, which tells of what has gone since the last one ran.
func Plan(stateDir string) (plan.Seed, error) {
	path, spare := filepath.Join(stateDir, seedName), filepath.Join(stateDir, spareSeedName)
	planned := plan.Seed{Path: path, SparePath: spare, HadFile: exists(path), HadSpare: exists(spare)}
	seed, err := Load(stateDir)
	planned.Value = seed[:]
	return planned, err
}
