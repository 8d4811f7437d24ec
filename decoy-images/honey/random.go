// Package honey makes the false data that a decoy holds. All of it follows from one seed per
// installation, so it is the same in every decoy there and like no other installation's.
package honey

import (
	"crypto/hmac"
	"crypto/sha256"
	"math/rand/v2"
	"strings"
)

// Seed is an installation's secret.
type Seed [32]byte

type random struct {
	*rand.Rand
	source *rand.ChaCha8
}

// stream gives each purpose numbers of its own, so that adding a file changes no other.
func (s Seed) stream(purpose string) random {
	mac := hmac.New(sha256.New, s[:])
	mac.Write([]byte(purpose))
	source := rand.NewChaCha8([32]byte(mac.Sum(nil)))
	return random{rand.New(source), source}
}

const (
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits = "0123456789"
)

func (r random) text(alphabet string, length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

func (r random) password() string { return r.text(lower+upper+digits, 14+r.IntN(10)) }

// pick returns one of the words of a list that is written with spaces.
func (r random) pick(words string) string { return oneOf(r, strings.Fields(words)) }

func oneOf[T any](r random, choices []T) T { return choices[r.IntN(len(choices))] }

func (r random) bytes(count int) []byte {
	data := make([]byte, count)
	_, _ = r.source.Read(data)
	return data
}
