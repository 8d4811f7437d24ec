package redaction

import (
	"crypto/rand"
	"math/bits"
)

const (
	keyPieceBytes = 8
	// Every piece covers one half-word that starts at a multiple of its size, so only those are filtered.
	halfBytes = keyPieceBytes / 2
	// A run such as zero padding would match bytes that are no secret.
	minDistinctBytes = 5
)

// keyPieces is a set that grows with the keys, and ignores byte order: OpenSSL's numbers lie in memory in reverse.
// A map would be slow to fill with thousands of keys, and could not be erased.
type keyPieces struct {
	filter []byte
	table  []uint64
}

func newKeyPieces(keys [][]byte) keyPieces {
	count := 1
	for _, key := range keys {
		count += len(key)
	}
	set := keyPieces{make([]byte, max(4*count, 1<<16)), make([]uint64, count+count/2+1)}
	for _, key := range keys {
		for at := 0; at+halfBytes <= len(key); at++ {
			index, mask := set.filterBit(key[at:])
			set.filter[index] |= mask
			if at+keyPieceBytes <= len(key) && distinctBytes(key[at:at+keyPieceBytes]) >= minDistinctBytes {
				slot, piece := set.slot(key[at:])
				*slot = piece
			}
		}
	}
	return set
}

func distinctBytes(piece []byte) int {
	var seen [4]uint64
	for _, value := range piece {
		seen[value/64] |= 1 << (value % 64)
	}
	return bits.OnesCount64(seen[0]) + bits.OnesCount64(seen[1]) + bits.OnesCount64(seen[2]) + bits.OnesCount64(seen[3])
}

func spread(value uint64, limit int) int {
	scaled, _ := bits.Mul64(value*0x9e3779b97f4a7c15, uint64(limit))
	return int(scaled)
}

func (s keyPieces) filterBit(start []byte) (index int, mask byte) {
	half := little.Uint32(start)
	bit := spread(uint64(min(half, bits.ReverseBytes32(half))), 8*len(s.filter))
	return bit / 8, 1 << (bit % 8)
}

// slot is where the piece at the start is, or else the empty one where it belongs.
func (s keyPieces) slot(start []byte) (_ *uint64, piece uint64) {
	piece = min(little.Uint64(start), bits.ReverseBytes64(little.Uint64(start)))
	at := spread(piece, len(s.table))
	for s.table[at] != 0 && s.table[at] != piece {
		at = (at + 1) % len(s.table)
	}
	return &s.table[at], piece
}

func (s keyPieces) isAt(data []byte, at int) bool {
	if at < 0 || at+keyPieceBytes > len(data) {
		return false
	}
	slot, _ := s.slot(data[at:])
	return *slot != 0
}

// overwriteKeys puts random bytes over pieces at every offset.
func overwriteKeys(data []byte, keys [][]byte) {
	pieces := newKeyPieces(keys)
	defer clear(pieces.table)
	for half := 0; half+halfBytes <= len(data); half += halfBytes {
		if index, mask := pieces.filterBit(data[half:]); pieces.filter[index]&mask == 0 {
			continue
		}
		for at := half - halfBytes + 1; at <= half; at++ {
			if start := at; pieces.isAt(data, at) {
				for pieces.isAt(data, at+1) {
					at++
				}
				_, _ = rand.Read(data[start : at+keyPieceBytes])
			}
		}
	}
}
