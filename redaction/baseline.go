package redaction

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

const (
	canaryOffset = 0x28
	maxPlaced    = 4096
)

// Secrets are what a baseline may still hold, in blocks that the server keeps for other reasons.
type Secrets struct {
	// Keys are random bytes. Any piece of one, in either byte order, is overwritten.
	Keys [][]byte
	// Guessable are overwritten like Keys. A client could send them, so an image may hold them.
	Guessable [][]byte
	// Environment is NAME=value texts. Each is zeroed, unless it is known to be harmless.
	Environment [][]byte
}

// HarmlessVariable says nothing that a decoy's own files do not.
var HarmlessVariable = regexp.MustCompile(`^(PATH|LANG|LANGUAGE|LC_[A-Z]+|TZ|APACHE_(RUN|LOCK|LOG|PID)_[A-Z]+)=`)

// Cleaned says what CleanBaseline did.
type Cleaned struct {
	Cleaning
	// Placed are the first 4,096 distinct texts that were put in.
	Placed [][]byte
}

// CleanBaseline rewrites a baseline's pages in place, once for all hand-offs of the workers that share it.
func CleanBaseline(bounds []uint64, pages []byte, threadPointer uint64, secrets Secrets, texts Texts) (Cleaned, error) {
	baseline, err := newMemory(bounds, pages)
	if err != nil {
		return Cleaned{}, fmt.Errorf("the baseline: %w", err)
	}
	canary := baseline.from(threadPointer + canaryOffset)
	if len(canary) < 16 {
		return Cleaned{}, errors.New("the baseline lacks the thread's control block")
	}
	// The low byte stays zero, which stops string functions from copying a canary.
	replacement := Replacement{binary.LittleEndian.Uint64(canary), randomWord() &^ 0xff}
	cleaned := Cleaned{Cleaning: Cleaning{replacement, erasures(replacement, secrets.Environment), texts}}
	cleaned.Canary.apply(pages)
	overwriteKeys(pages, slices.Concat(secrets.Keys, secrets.Guessable))
	cleaned.Erasures.Replace(pages)
	placed := map[string]bool{}
	for _, match := range texts.Replace(pages) {
		if len(placed) < maxPlaced && !placed[string(match.New)] {
			placed[string(match.New)], cleaned.Placed = true, append(cleaned.Placed, bytes.Clone(match.New))
		}
	}
	return cleaned, nil
}

func randomWord() uint64 {
	var word [8]byte
	_, _ = rand.Read(word[:])
	return binary.LittleEndian.Uint64(word[:])
}

func erasures(canary Replacement, environment [][]byte) Texts {
	var all []Substitution
	// glibc took the canary's seven bytes from the kernel's random bytes on the first stack.
	if canary.Old != 0 {
		all = append(all, Substitution{little.AppendUint64(nil, canary.Old)[1:], little.AppendUint64(nil, canary.New)[1:]})
	}
	for _, variable := range environment {
		if !HarmlessVariable.Match(variable) && bytes.IndexByte(variable, '=') > 0 {
			all = append(all, Substitution{Old: append(slices.Clone(variable), 0)})
		}
	}
	return NewTexts(all)
}
