// Package secrets works out what must be removed from a worker's baseline.
package secrets

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"

	"kipper/controller/wire"
	"kipper/redaction"
)

// harmless variables say nothing that a decoy's own files do not.
var harmless = regexp.MustCompile(`^(PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|APACHE_(RUN|LOCK|LOG|PID)_[A-Z]+)=`)

// Finder finds one server's secrets.
type Finder struct{}

// For returns the secrets of the worker that has this manifest.
func (f *Finder) For(manifest *wire.Manifest) (redaction.Secrets, error) {
	found := redaction.Secrets{Keys: manifest.Keys}
	for _, variable := range manifest.Environment {
		if !harmless.Match(variable) && bytes.IndexByte(variable, '=') > 0 {
			whole := append(slices.Clone(variable), 0)
			found.Texts = append(found.Texts, redaction.Substitution{Old: whole, New: make([]byte, len(whole))})
		}
	}
	// One text can be the end of another.
	slices.SortStableFunc(found.Texts, func(a, b redaction.Substitution) int { return cmp.Compare(len(b.Old), len(a.Old)) })
	return found, nil
}
