//go:build !demo

// Package bypass is the one way around redaction. Only a build with the tag "demo" has it.
package bypass

// On is false, so the compiler leaves out all that depends on it.
const On = false
