package automaton

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"testing"
)

func union(t *testing.T, expressions ...string) *Automaton {
	var patterns []Labelled
	for label, expression := range expressions {
		compiled, err := Compile(expression)
		if err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		patterns = append(patterns, Labelled{compiled, uint32(label)})
	}
	joined, err := Union(patterns)
	if err != nil {
		t.Fatal(err)
	}
	return joined
}

func TestAUnionFindsWhatGosOwnMatcherDoes(t *testing.T) {
	expressions := []string{
		`ab`, `.*`, `.*/a`, `/a/.*`, `.*/ab/.*`, `(?i)A+b?`, `.*(?:^a|b$).*`, `a.*b`, `[^/]{2,3}`, `/b|.*/a/.*`, `(a|ab)(/|b/)*`, `.*a\n.*`, `.*^b.*`,
	}
	joined, chance, matched := union(t, expressions...), rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	var references []*regexp.Regexp
	for _, expression := range expressions {
		references = append(references, regexp.MustCompile(`(?s)^(?:`+expression+`)$`))
	}
	for range 20_000 {
		text := make([]byte, 1+chance.IntN(9))
		for i := range text {
			text[i] = "aab//A\n"[chance.IntN(7)]
		}
		found := map[uint32]bool{}
		joined.Scan(string(text), func(label uint32) { found[label] = true })
		for label, reference := range references {
			if found[uint32(label)] != reference.Match(text) {
				t.Fatalf("%s on %q: got %v", expressions[label], text, found[uint32(label)])
			}
			matched[label] = matched[label] || found[uint32(label)]
		}
	}
	for label, expression := range expressions {
		if !matched[label] {
			t.Errorf("no text tried %s", expression)
		}
	}
}

func TestAnExpressionIsReadAsBytes(t *testing.T) {
	for text, wanted := range map[string]uint32{"/café": 0, "\xadd": 1} {
		var found []uint32
		union(t, `/café`, `\xADd`).Scan(text, func(label uint32) { found = append(found, label) })
		if len(found) != 1 || found[0] != wanted {
			t.Errorf("%q: got %v", text, found)
		}
	}
}

func TestStatesGrowOnlyWithThePatterns(t *testing.T) {
	for _, form := range []string{`/word%04d/x`, `.*/word%04d`, `.*word%04d=.*`, `/word%04d/.*`} {
		var expressions []string
		for number := range 1000 {
			expressions = append(expressions, fmt.Sprintf(form, number))
		}
		if states := len(union(t, expressions...).States); states > 5000 {
			t.Errorf("%s: %d states", form, states)
		}
	}
}

func TestWhatCannotBeATableIsRefused(t *testing.T) {
	if _, err := Compile(`.*a.{20}`); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	if _, err := Compile(`\ba`); err == nil {
		t.Error("a word's boundary was taken")
	}
}
