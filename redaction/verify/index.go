package verify

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
)

// PieceBytes is the shortest match.
const PieceBytes = 16

const (
	wordBytes        = 8
	minDistinctBytes = 10
	saltBytes        = 32
	// For each byte of the secrets, which starts one word and one piece. The table stays a fifth empty.
	filterBytesEach, tableBytesEach = 4, 10
	// An entry of the table is the piece's hash, with the number of its secret in these bits.
	secretMask = 1<<16 - 1
)

var little = binary.LittleEndian

// Index finds pieces of a set of secrets, in either byte order, at a cost that does not depend on their number.
// It holds no secret: only a salt, a filter on their words, and a table of salted hashes of their pieces.
type Index struct {
	salt          [saltBytes]byte
	filter, table []byte
}

// IndexSize is how many bytes BuildIndex needs.
func IndexSize(secrets [][]byte) int {
	total := 0
	for _, secret := range secrets {
		total += len(secret)
	}
	return saltBytes + (total/wordBytes+1)*wordBytes*(filterBytesEach+tableBytesEach)
}

// OpenIndex uses the bytes that BuildIndex has filled. It builds nothing.
func OpenIndex(data []byte) (*Index, error) {
	const unit = wordBytes * (filterBytesEach + tableBytesEach)
	if len(data) <= saltBytes || (len(data)-saltBytes)%unit != 0 {
		return nil, errors.New("the index of the keys has the wrong size")
	}
	if [saltBytes]byte(data) == [saltBytes]byte{} {
		return nil, errors.New("the index of the keys has not been built")
	}
	tableAt := saltBytes + (len(data)-saltBytes)/unit*wordBytes*filterBytesEach
	return &Index{[saltBytes]byte(data), data[saltBytes:tableAt], data[tableAt:]}, nil
}

// IsThatIn reports whether the file holds this same index. Each has a salt of its own.
func (x *Index) IsThatIn(file io.ReaderAt) bool {
	var salt [saltBytes]byte
	_, err := file.ReadAt(salt[:], 0)
	return err == nil && salt == x.salt
}

// BuildIndex fills IndexSize zeros.
func BuildIndex(data []byte, secrets [][]byte) (*Index, error) {
	if len(data) != IndexSize(secrets) || len(secrets) > secretMask+1 {
		return nil, errors.New("the keys do not fit in their index")
	}
	_, _ = rand.Read(data[:saltBytes])
	x, err := OpenIndex(data)
	if err != nil {
		return nil, err
	}
	for number, secret := range secrets {
		for at := 0; at+wordBytes <= len(secret); at++ {
			bit := x.bitOf(little.Uint64(secret[at:]))
			x.filter[bit/8] |= 1 << (bit % 8)
			if at+PieceBytes <= len(secret) && looksRandom([PieceBytes]byte(secret[at:])) {
				entry, hash := x.entryOf([PieceBytes]byte(secret[at:]))
				little.PutUint64(entry, hash|uint64(number))
			}
		}
	}
	return x, nil
}

// isUniform is true of most of an image, and of no word in a piece that looks random.
func isUniform(word uint64) bool { return word == bits.RotateLeft64(word, 8) }

func looksRandom(piece [PieceBytes]byte) bool {
	var seen [4]uint64
	for _, value := range piece {
		seen[value/64] |= 1 << (value % 64)
	}
	return bits.OnesCount64(seen[0])+bits.OnesCount64(seen[1])+bits.OnesCount64(seen[2])+bits.OnesCount64(seen[3]) >= minDistinctBytes
}

// below maps a hash to a number under limit.
func below(limit int, hash uint64) int {
	scaled, _ := bits.Mul64(hash, uint64(limit))
	return int(scaled)
}

// bitOf is the same for a word and its reverse.
func (x *Index) bitOf(word uint64) int {
	word = min(word, bits.ReverseBytes64(word))
	high, low := bits.Mul64(word^little.Uint64(x.salt[:]), word^little.Uint64(x.salt[wordBytes:]))
	return below(8*len(x.filter), (high^low)*0xd6e8feb86659fd93)
}

func (x *Index) mayHold(word uint64) bool {
	bit := x.bitOf(word)
	return x.filter[bit/8]>>(bit%8)&1 != 0
}

// entryOf returns the entry of the piece or of its reverse, or else the empty one where that belongs.
func (x *Index) entryOf(piece [PieceBytes]byte) (entry []byte, hash uint64) {
	first, second := little.Uint64(piece[:]), little.Uint64(piece[wordBytes:])
	if one, other := bits.ReverseBytes64(second), bits.ReverseBytes64(first); one < first || (one == first && other < second) {
		first, second = one, other
	}
	var salted [saltBytes + PieceBytes]byte
	digest := sha256.Sum256(little.AppendUint64(little.AppendUint64(append(salted[:0], x.salt[:]...), first), second))
	// The highest bit tells it from an empty entry.
	hash = little.Uint64(digest[:])&^secretMask | 1<<63
	for at := wordBytes * below(len(x.table)/wordBytes, little.Uint64(digest[wordBytes:])); ; at = (at + wordBytes) % len(x.table) {
		if held := little.Uint64(x.table[at:]); held == 0 || held&^secretMask == hash {
			return x.table[at:], hash
		}
	}
}

func (x *Index) find(piece [PieceBytes]byte) (secret int, found bool) {
	if !x.mayHold(little.Uint64(piece[:])) || !x.mayHold(little.Uint64(piece[wordBytes:])) || !looksRandom(piece) {
		return 0, false
	}
	entry, _ := x.entryOf(piece)
	return int(little.Uint64(entry) & secretMask), little.Uint64(entry) != 0
}
