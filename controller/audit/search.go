package audit

import (
	"bytes"
	"encoding/binary"
)

// A value counts as found if this many of its bytes stand in a row, or all of a shorter one.
const fragmentBytes = 12

// Any fragment includes a word that starts at a multiple of stride, so only those are looked up.
const (
	wordBytes = 8
	stride    = fragmentBytes - wordBytes
)

type occurrence struct {
	id     int
	value  []byte
	offset int
}

// search finds fragments of many values in one pass.
type search struct {
	maybe [1 << 20]bool
	words map[uint64][]occurrence
	whole []occurrence
}

func newSearch() *search { return &search{words: map[uint64][]occurrence{}} }

func bucket(word uint64) uint64 { return word * 0x9e3779b97f4a7c15 >> 44 }

// addWhole is for a value whose fragments could be ordinary text.
func (s *search) addWhole(id int, value []byte) { s.whole = append(s.whole, occurrence{id, value, 0}) }

func (s *search) add(id int, value []byte) {
	if len(value) < fragmentBytes {
		s.addWhole(id, value)
		return
	}
	for offset := 0; offset+wordBytes <= len(value); offset++ {
		word := binary.LittleEndian.Uint64(value[offset:])
		s.maybe[bucket(word)], s.words[word] = true, append(s.words[word], occurrence{id, value, offset})
	}
}

// in returns the ids of the values that data holds.
func (s *search) in(data []byte) map[int]bool {
	found := map[int]bool{}
	for at := 0; at+wordBytes <= len(data); at += stride {
		word := binary.LittleEndian.Uint64(data[at:])
		if !s.maybe[bucket(word)] {
			continue
		}
		for _, o := range s.words[word] {
			for before := range min(stride, o.offset, at) + 1 {
				if rest := o.value[o.offset-before:]; len(rest) >= fragmentBytes && bytes.HasPrefix(data[at-before:], rest[:fragmentBytes]) {
					found[o.id] = true
				}
			}
		}
	}
	for _, o := range s.whole {
		if bytes.Contains(data, o.value) {
			found[o.id] = true
		}
	}
	return found
}
