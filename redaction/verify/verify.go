// Package verify searches finished images for key material. It is the check on the redactor, so
// it shares no code with it and parses nothing: to it an image is only bytes.
//
// Images hold the attacker's own bytes too. To be of no use for testing guesses, it matches only
// pieces of at least PieceBytes that look random.
package verify

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
)

// PieceBytes is the shortest match.
const PieceBytes = 16

const (
	wordBytes        = 8
	minDistinctBytes = 10
	filterBits       = 20
	chunkBytes       = 64 << 10
)

// Scanner finds pieces of a set of secrets, in either byte order. It is not safe for concurrent use.
type Scanner struct {
	// Any PieceBytes of data include an aligned word, so only those are looked up.
	filter [1 << filterBits / 64]uint64
	// latest has the number of each word's last place, counted from 1.
	latest map[uint64]int32
	places []place
	chunk  [chunkBytes]byte
}

type place struct {
	secret int
	bytes  []byte
	offset int
	// earlier is the number of the same word's place before this one, or 0.
	earlier int32
}

func slot(word uint64) uint64 { return word * 0xd6e8feb86659fd93 >> (64 - filterBits) }

// NewScanner indexes the secrets.
func NewScanner(secrets [][]byte) *Scanner {
	words := 0
	for _, secret := range secrets {
		words += 2 * len(secret)
	}
	scanner := &Scanner{latest: make(map[uint64]int32, words), places: make([]place, 0, words)}
	for index, secret := range secrets {
		reversed := slices.Clone(secret)
		slices.Reverse(reversed)
		for _, form := range [][]byte{secret, reversed} {
			for offset := 0; offset+wordBytes <= len(form); offset++ {
				word := binary.LittleEndian.Uint64(form[offset:])
				if word == 0 {
					continue // most of an image would match
				}
				scanner.filter[slot(word)/64] |= 1 << (slot(word) % 64)
				scanner.places = append(scanner.places, place{index, form, offset, scanner.latest[word]})
				scanner.latest[word] = int32(len(scanner.places))
			}
		}
	}
	return scanner
}

// Hit says where a secret was found, and which. It never holds the secret's content.
type Hit struct{ Secret, Offset int }

// ScanFile returns the first hit in a file, if there is one, and how many bytes it has searched.
func (s *Scanner) ScanFile(file io.ReaderAt) (int64, *Hit, error) {
	defer clear(s.chunk[:])
	// Chunks overlap, so that a piece lies whole in one of them.
	for offset := 0; ; offset += chunkBytes - PieceBytes {
		size, err := file.ReadAt(s.chunk[:], int64(offset))
		if hit, found := s.Scan(s.chunk[:size]); found {
			return int64(offset), &Hit{hit.Secret, offset + hit.Offset}, nil
		}
		if err == io.EOF {
			return int64(offset + size), nil, nil
		} else if err != nil {
			return int64(offset), nil, err
		}
	}
}

// mayHold is 1 if the word at the start of data may be a secret's, and otherwise 0.
func (s *Scanner) mayHold(data []byte) uint64 {
	bit := slot(binary.LittleEndian.Uint64(data))
	return s.filter[bit/64] >> (bit % 64) & 1
}

// skip returns how many bytes at the start of data can be passed over, four words at a time.
func (s *Scanner) skip(data []byte) (skipped int) {
	rest := data
	for len(rest) >= 4*wordBytes && s.mayHold(rest)|s.mayHold(rest[8:])|s.mayHold(rest[16:])|s.mayHold(rest[24:]) == 0 {
		rest = rest[4*wordBytes:]
	}
	return len(data) - len(rest)
}

// Scan returns the first hit in data.
func (s *Scanner) Scan(data []byte) (Hit, bool) {
	for at := s.skip(data); at+wordBytes <= len(data); at += wordBytes + s.skip(data[at+wordBytes:]) {
		if s.mayHold(data[at:]) == 0 {
			continue
		}
		for number := s.latest[binary.LittleEndian.Uint64(data[at:])]; number > 0; number = s.places[number-1].earlier {
			if candidate := s.places[number-1]; candidate.matchesAround(data, at) {
				return Hit{candidate.secret, at}, true
			}
		}
	}
	return Hit{}, false
}

// matchesAround tries each piece that includes the word at data[at:].
func (p place) matchesAround(data []byte, at int) bool {
	for before := range min(PieceBytes-wordBytes, p.offset, at) + 1 {
		piece, found := p.bytes[p.offset-before:], data[at-before:]
		if len(piece) >= PieceBytes && bytes.HasPrefix(found, piece[:PieceBytes]) && looksRandom(piece[:PieceBytes]) {
			return true
		}
	}
	return false
}

func looksRandom(piece []byte) bool {
	return len(slices.Compact(slices.Sorted(slices.Values(piece)))) >= minDistinctBytes
}
