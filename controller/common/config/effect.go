package config

// This file keeps what a controller was started with, since its file can be edited without a reload.

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/pelletier/go-toml/v2"
)

// EffectFile holds them.
func (c *Config) EffectFile() string { return filepath.Join(c.StateDir, "in-effect.toml") }

// Shown is the settings as TOML, with their defaults and without their secrets.
func (c *Config) Shown() ([]byte, error) {
	whole, err := toml.Marshal(c)
	if err != nil {
		return nil, err
	}
	var copied Config
	if err := toml.Unmarshal(whole, &copied); err != nil {
		return nil, err
	}
	copied.hideSecrets()
	return toml.Marshal(copied)
}

// sumLine changes with any setting, the secret ones too, and not with a comment.
func (c *Config) sumLine() []byte {
	whole, _ := toml.Marshal(c)
	return fmt.Appendf(nil, "# %x\n", sha256.Sum256(whole))
}

// NoteInEffect is for a controller that starts.
func (c *Config) NoteInEffect() error {
	shown, err := c.Shown()
	if err != nil {
		return err
	}
	return renameio.WriteFile(c.EffectFile(), append(c.sumLine(), shown...), 0o600, renameio.WithTempDir(c.StateDir))
}

// InEffect returns the settings of the last controller to start in this state_dir, without secrets, and whether these differ.
func (c *Config) InEffect() (_ *Config, isEdited bool, err error) {
	text, err := os.ReadFile(c.EffectFile())
	if err != nil {
		return nil, false, fmt.Errorf("the controller's settings are not known: %w\nhint: restart it", err)
	}
	var noted Config
	return &noted, !bytes.HasPrefix(text, c.sumLine()), toml.Unmarshal(text, &noted)
}
