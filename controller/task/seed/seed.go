// Package seed keeps the installation's seed for honey data.
package seed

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
// not be recognised.
const seedName, spareSeedName = "seed", "seed.spare"

// Load returns it, making it on first use.
func Load(stateDir string) (seed honey.Seed, err error) {
	for _, path := range Paths(stateDir) {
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

// Exists reports whether one of its files is there, whatever it holds.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Paths are those of its file and of the spare.
func Paths(stateDir string) []string {
	return []string{filepath.Join(stateDir, seedName), filepath.Join(stateDir, spareSeedName)}
}

// LoadWithSpare is Load for a controller that is starting. Only that writes the spare, which thus shows that one has run.
func LoadWithSpare(stateDir string) ([]byte, error) {
	seed, err := Load(stateDir)
	if err != nil {
		return nil, err
	}
	spare := filepath.Join(stateDir, spareSeedName)
	if saved, _ := os.ReadFile(spare); !bytes.Equal(saved, seed[:]) {
		// If this fails, as on a full disk, the monitor's keeper tries again and reports it.
		_ = renameio.WriteFile(spare, seed[:], 0o600)
	}
	return seed[:], nil
}
