package audit

import (
	"bytes"
	"encoding/binary"
	"slices"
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
	// whole has the ids of each value that counts only whole, and lengths their lengths by their first word.
	whole   map[string][]int
	lengths map[uint64][]int
}

func newSearch() *search {
	return &search{words: map[uint64][]occurrence{}, whole: map[string][]int{}, lengths: map[uint64][]int{}}
}

func bucket(word uint64) uint64 { return word * 0x9e3779b97f4a7c15 >> 44 }

// addWhole is for a value whose fragments could be ordinary text. One that is shorter than a word is passed over.
func (s *search) addWhole(id int, value []byte) {
	if len(value) < wordBytes {
		return
	}
	s.whole[string(value)] = append(s.whole[string(value)], id)
	if word := binary.LittleEndian.Uint64(value); !slices.Contains(s.lengths[word], len(value)) {
		s.maybe[bucket(word)], s.lengths[word] = true, append(s.lengths[word], len(value))
	}
}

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
	for at := 0; at+wordBytes <= len(data); at++ {
		if word := binary.LittleEndian.Uint64(data[at:]); s.maybe[bucket(word)] {
			for _, length := range s.lengths[word] {
				for _, id := range s.whole[string(data[at:min(len(data), at+length)])] {
					found[id] = true
				}
			}
		}
	}
	return found
}
