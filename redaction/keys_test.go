package redaction

import (
	"bytes"
	"crypto/rand"
	"slices"
	"testing"
)

func TestPiecesOfThousandsOfKeysAreOverwrittenAndNothingElse(t *testing.T) {
	const room = 64
	keys := make([][]byte, 2000)
	data := bytes.Repeat([]byte("ordinary"), len(keys)*room/8)
	planted := make([]bool, len(data))
	for i := range keys {
		keys[i] = make([]byte, 128)
		_, _ = rand.Read(keys[i])
		// Twelve bytes that all differ, so that each of their pieces counts as random.
		piece := keys[i][i%100:][:12]
		for j := range piece {
			piece[j] = piece[j]&0xf0 | byte(j)
		}
		at := i*room + 8 + i%8
		if copy(data[at:], piece); i%3 == 0 {
			slices.Reverse(data[at : at+len(piece)])
		}
		// A neighbour may by chance be the key's next byte.
		for j := -4; j < len(piece)+4; j++ {
			planted[at+j] = true
		}
	}
	before := slices.Clone(data)
	overwriteKeys(data, keys)
	for i := range keys {
		if at := i*room + 8 + i%8; bytes.Equal(data[at:at+6], before[at:at+6]) || bytes.Equal(data[at+6:at+12], before[at+6:at+12]) {
			t.Fatalf("a piece of key %d is left", i)
		}
	}
	for at := range data {
		if !planted[at] && data[at] != before[at] {
			t.Fatalf("byte %d is of no key, and has changed", at)
		}
	}
}
