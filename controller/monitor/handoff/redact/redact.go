// Package redact has a dump or a difference redacted and then verified, each by a helper without privileges.
// Only it can make the Verified that a restore needs.
package redact

import (
	"errors"

	"kipper/controller/monitor/child"
)

// ErrLeak means that redaction has failed. Hand-offs must stop until an admin has looked.
var ErrLeak = errors.New("the verifier found key material in a redacted image")

// Helpers are the two. They have different uids, so neither can change the other's work.
type Helpers struct{ Redactor, Verifier *child.Child }
