package config

import (
	"errors"
	"regexp"
	"regexp/syntax"
)

// Together these bound the memory that compiling all patterns takes.
const (
	maxPatterns     = 200
	maxPatternBytes = 1000
	maxPatternSteps = 5000
)

// Pattern is a regular expression. Its first group, if it has one, is the credential.
type Pattern struct{ text string }

// UnmarshalText checks a pattern without compiling it.
func (p *Pattern) UnmarshalText(text []byte) error {
	tooLarge := errors.New("a pattern is over 1,000 bytes, or over 5,000 with its repeats written out")
	if len(text) > maxPatternBytes {
		return tooLarge
	}
	parsed, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return errors.New("a pattern is not a regular expression in Go's syntax")
	}
	if steps(parsed) > maxPatternSteps {
		return tooLarge
	}
	p.text = string(text)
	return nil
}

func steps(pattern *syntax.Regexp) int {
	total := 1
	if pattern.Op == syntax.OpLiteral {
		total = len(pattern.Rune)
	}
	for _, part := range pattern.Sub {
		total += steps(part)
	}
	return total * max(1, pattern.Min, pattern.Max)
}

// MarshalText writes a pattern.
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// Compile cannot fail, since the text has been checked.
func (p Pattern) Compile() *regexp.Regexp { return regexp.MustCompile(p.text) }
