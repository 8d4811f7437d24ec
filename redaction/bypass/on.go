//go:build demo

package bypass

// On has whole dumps restored and nothing verified, to measure what redaction costs.
const On = true
