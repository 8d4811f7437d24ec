package redaction

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

type piece struct {
	at   uint64
	text string
}

func differenceOf(changes, kept []piece) []byte {
	var data, content []byte
	for _, word := range []uint64{heap, 1, uint64(len(changes)), uint64(len(kept)), heap, heap + 4*PageSize} {
		data = little.AppendUint64(data, word)
	}
	for _, each := range slices.Concat(changes, kept) {
		data = little.AppendUint64(little.AppendUint64(data, each.at), each.at+uint64(len(each.text)))
		content = append(content, each.text...)
	}
	return append(data, content...)
}

func wordText(word uint64) string { return string(little.AppendUint64(nil, word)) }

func someCleaning() Cleaning {
	canary := Replacement{0x1122334455667700, 0x99aabbccddeeff00}
	return Cleaning{
		Canary: canary, Erasures: erasures(canary, [][]byte{[]byte("TOKEN=open")}),
		Texts: NewTexts([]Substitution{{[]byte("hunter22"), []byte("qwerty99")}}),
	}
}

func TestADifferenceIsCleanedAsItsBaselineWas(t *testing.T) {
	cleaning := someCleaning()
	oldCanary, newCanary := wordText(cleaning.Canary.Old), wordText(cleaning.Canary.New)
	data := differenceOf(
		[]piece{{heap, oldCanary + " hunter22 TOKEN=open\x00"}},
		[]piece{{heap + PageSize + 5, "odd" + oldCanary + " hunter22 "}},
	)
	want := differenceOf(
		[]piece{{heap, newCanary + " qwerty99 " + strings.Repeat("\x00", 11)}},
		[]piece{{heap + PageSize + 5, "odd" + newCanary + " qwerty99 "}},
	)
	if err := CleanDifference(data, cleaning); err != nil || !bytes.Equal(data, want) {
		t.Errorf("got %q, %v", data, err)
	}
}

func TestAMalformedDifferenceIsRefused(t *testing.T) {
	kept := []piece{{heap, "own"}}
	valid := differenceOf(nil, kept)
	for cause, data := range map[string][]byte{
		"cut short":          valid[:len(valid)-1],
		"belong to no range": append(slices.Clone(valid), 0),
		"no connection":      differenceOf(kept, nil),
		"out of bounds":      differenceOf(nil, []piece{{userSpaceEnd, "kernel"}}),
		"out of order":       differenceOf([]piece{{heap + 8, "later"}, {heap, "earlier"}}, kept),
	} {
		if err := CleanDifference(data, Cleaning{}); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("wanted an error about %q, got %v", cause, err)
		}
	}
}

func TestACheckpointHasTheWorkersChangesBetweenBaselineAndKeepList(t *testing.T) {
	s := newScene()
	s.job.Cleaning = someCleaning()
	s.job.Changes = differenceOf([]piece{{heap + 24, "CCCCCCCC hunter22 "}, {heap + 3*PageSize, "new page"}}, nil)
	_, rebuilt := mustRebuild(t, s)
	if got := string(rebuilt.pages.from(heap + 24)[:20]); got != "DDDDDDDD qwerty99 BB" {
		t.Errorf("the first page has %q", got)
	}
	if got := string(rebuilt.pages.from(heap + 3*PageSize)[:10]); got != "new page\x00\x00" {
		t.Errorf("the last page has %q", got)
	}
}

// Whatever a difference says, no credential that lies whole in one of its ranges gets through.
func FuzzDifference(f *testing.F) {
	f.Add(differenceOf([]piece{{heap, " hunter22 "}}, []piece{{heap + 64, " hunter22 "}, {heap + 32, "own"}}))
	cleaning := someCleaning()
	f.Fuzz(func(t *testing.T, given []byte) {
		data := slices.Clone(given)
		if CleanDifference(data, cleaning) != nil {
			return
		}
		cleaned, err := parseDifference(data)
		if err != nil {
			t.Fatalf("cleaning has broken it: %v", err)
		}
		for _, content := range slices.Concat(cleaned.changes.content, cleaned.kept.content) {
			if bytes.Contains(content, []byte(" hunter22 ")) {
				t.Fatalf("%q got through", content)
			}
		}
	})
}
