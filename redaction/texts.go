package redaction

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

// MinTextBytes is the length of the shortest text that can be looked for.
const MinTextBytes = 4

// Substitution replaces a text with another of the same length. One whose two texts are equal
// shields its text from the substitutions of shorter ones that lie wholly inside it.
type Substitution struct{ Old, New []byte }

// Texts is a set of substitutions as one block of bytes, so that a helper can map it and need not
// build anything. A search costs about the same however many there are.
//
// It holds a filter on the first four bytes, a mark for each byte that is among any
// text's first four, a count, a record for each text in sorted order, and the texts.
type Texts []byte

const (
	filterBytes = 1 << 15
	countAt     = filterBytes + 256
	recordsAt   = countAt + 4
	// A record is the text's offset and length, and the number of the longest other text that it starts with.
	recordBytes = 12
	noPrefix    = 1<<32 - 1
)

var little = binary.LittleEndian

func filterBit(start []byte) (index uint32, mask byte) {
	hash := little.Uint32(start) * 0x9e3779b1 >> 14
	return hash >> 3, 1 << (hash & 7)
}

// NewTexts passes over texts that are too short. Of two that are equal, the first counts.
func NewTexts(substitutions []Substitution) Texts {
	sorted := slices.DeleteFunc(slices.Clone(substitutions), func(each Substitution) bool { return len(each.Old) < MinTextBytes })
	slices.SortStableFunc(sorted, func(a, b Substitution) int { return bytes.Compare(a.Old, b.Old) })
	sorted = slices.CompactFunc(sorted, func(a, b Substitution) bool { return bytes.Equal(a.Old, b.Old) })

	texts := make(Texts, recordsAt+len(sorted)*recordBytes)
	little.PutUint32(texts[countAt:], uint32(len(sorted)))
	prefixes := []uint32{noPrefix}
	for i, each := range sorted {
		for len(prefixes) > 1 && !bytes.HasPrefix(each.Old, sorted[prefixes[len(prefixes)-1]].Old) {
			prefixes = prefixes[:len(prefixes)-1]
		}
		index, mask := filterBit(each.Old)
		texts[index] |= mask
		for _, letter := range each.Old[:MinTextBytes] {
			texts[filterBytes+int(letter)] = 1
		}
		record := texts[recordsAt+i*recordBytes:]
		little.PutUint32(record, uint32(len(texts)))
		little.PutUint32(record[4:], uint32(len(each.Old)))
		little.PutUint32(record[8:], prefixes[len(prefixes)-1])
		prefixes = append(prefixes, uint32(i))

		replacement := make([]byte, len(each.Old))
		copy(replacement, each.New)
		texts = append(append(texts, each.Old...), replacement...)
	}
	return texts
}

func (t Texts) count() int {
	if len(t) < recordsAt {
		return 0
	}
	return int(little.Uint32(t[countAt:]))
}

func (t Texts) entry(number uint32) (_ Substitution, prefix uint32) {
	record := t[recordsAt+number*recordBytes:]
	start, size := little.Uint32(record), little.Uint32(record[4:])
	return Substitution{t[start : start+size], t[start+size : start+2*size]}, little.Uint32(record[8:])
}

// longestStarting finds the longest text that data starts with. That is the last text which sorts
// no later than data, or else one of its prefixes.
func (t Texts) longestStarting(data []byte) (Substitution, bool) {
	after := sort.Search(t.count(), func(number int) bool {
		each, _ := t.entry(uint32(number))
		return bytes.Compare(each.Old, data) > 0
	})
	for number := uint32(after - 1); number != noPrefix; {
		each, prefix := t.entry(number)
		if bytes.HasPrefix(data, each.Old) {
			return each, true
		}
		number = prefix
	}
	return Substitution{}, false
}

// Match is a text and where it starts.
type Match struct {
	Substitution
	At int
}

// Find lists the texts that data holds, less those that lie wholly inside an earlier match.
func (t Texts) Find(data []byte) (matches []Match) {
	if t.count() == 0 {
		return nil
	}
	filter, isEarly, covered := (*[filterBytes]byte)(t), (*[256]byte)(t[filterBytes:]), 0
	for at := 0; at+MinTextBytes <= len(data); at++ {
		rest := data[at:]
		if isEarly[rest[MinTextBytes-1]] == 0 {
			// No text starts at that byte, or at any of those before it.
			at += MinTextBytes - 1
			continue
		}
		if index, mask := filterBit(rest); filter[index]&mask == 0 {
			continue
		}
		if each, found := t.longestStarting(rest); found && at+len(each.Old) > covered {
			matches, covered = append(matches, Match{each, at}), at+len(each.Old)
		}
	}
	return matches
}

// Replace rewrites data in place, and returns the matches that changed it.
func (t Texts) Replace(data []byte) []Match {
	changes := slices.DeleteFunc(t.Find(data), func(each Match) bool { return bytes.Equal(each.Old, each.New) })
	for _, each := range changes {
		copy(data[each.At:], each.New)
	}
	return changes
}
