// Package redact has a dump redacted and then verified, each by a helper without privileges.
// Only it can make the Verified that a restore needs.
package redact

import (
	"context"
	"errors"
	"os"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/monitor/child"
)

// ErrLeak means that redaction has failed. Hand-offs must stop until an admin has looked.
var ErrLeak = errors.New("the verifier found key material in a redacted image")

// Helpers are the two. They have different uids, so neither can change the other's work.
type Helpers struct{ Redactor, Verifier *child.Child }

// Describe returns what the monitor may know of a manifest.
func (h Helpers) Describe(ctx context.Context, manifest *os.File) (calls.Description, error) {
	return calls.Describe.Call(ctx, h.Redactor, ipc.None{}, manifest)
}
