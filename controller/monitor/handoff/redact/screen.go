// Package redact has a dump redacted and then verified, each by a helper without privileges.
// Only it can make the Verified that a restore needs.
package redact

import (
	"errors"

	"kipper/controller/common/privsep"
)

// ErrLeak means that redaction has failed. Hand-offs must stop until an admin has looked.
var ErrLeak = errors.New("the verifier found key material in a redacted image")

// Screen is the two helpers. They have different uids, so neither can change the other's work.
type Screen struct {
	redactor, verifier *privsep.Helper
	unredacted         bool
}

// Start starts the helpers as firstUID and the next uid. Unredacted is for measurements on a demo
// site: whole dumps are then restored, and nothing is verified.
func Start(firstUID int, unredacted bool) (*Screen, error) {
	redactor, err := privsep.Start("redactor", firstUID)
	if err != nil {
		return nil, err
	}
	verifier, err := privsep.Start("verifier", firstUID+1)
	if err != nil {
		redactor.Close()
		return nil, err
	}
	return &Screen{redactor, verifier, unredacted}, nil
}

// Close ends the helpers.
func (s *Screen) Close() {
	s.redactor.Close()
	s.verifier.Close()
}
