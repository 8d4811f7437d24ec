package redaction

import (
	"bytes"
	"math/rand/v2"
	"testing"
)

func textsOf(pairs ...string) Texts {
	var substitutions []Substitution
	for i := 0; i < len(pairs); i += 2 {
		substitutions = append(substitutions, Substitution{[]byte(pairs[i]), []byte(pairs[i+1])})
	}
	return NewTexts(substitutions)
}

func TestTheLongestTextWinsAndAShieldCoversOnlyWhatIsInside(t *testing.T) {
	texts := textsOf("shop", "1111", "shop-secret", "22222222222", "/www/shop", "/www/shop", "shop-s", "333333")
	data := []byte("shop shop-secret shop-sx /www/shop/a /www/shop-secret")
	if texts.Replace(data); string(data) != "1111 22222222222 333333x /www/shop/a /www/22222222222" {
		t.Errorf("got %q", data)
	}
}

func TestEveryTextIsFoundAtEveryOffset(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(size int) []byte {
		text := make([]byte, size)
		for i := range text {
			text[i] = "abc\x00"[random.IntN(4)]
		}
		return text
	}
	for range 300 {
		var substitutions []Substitution
		for range 1 + random.IntN(20) {
			old := bytes.ReplaceAll(word(4+random.IntN(3)), []byte{0}, []byte("a"))
			substitutions = append(substitutions, Substitution{old, bytes.Repeat([]byte("X"), len(old))})
		}
		data := word(500)
		want := bytes.Clone(data)
		for at := range data {
			for _, each := range substitutions {
				if bytes.HasPrefix(data[at:], each.Old) {
					copy(want[at:], each.New)
				}
			}
		}
		if NewTexts(substitutions).Replace(data); !bytes.Equal(data, want) {
			t.Fatalf("got %q, not %q", data, want)
		}
	}
}

func TestAPieceOfAKeyIsOverwrittenAtEveryOffset(t *testing.T) {
	key := []byte("0123456789abcdefghijklmnopqrstuv")
	for at := range 17 {
		data := make([]byte, 24)
		copy(data[at:], key[9:17])
		if overwriteKeys(data, [][]byte{key}); bytes.Contains(data, key[9:17]) {
			t.Errorf("it is left at %d", at)
		}
	}
}
