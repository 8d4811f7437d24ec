// Package verify searches finished images for key material. It is the check on the redactor, so
// it shares no code with it and parses nothing: to it an image is only bytes.
//
// Images hold the attacker's own bytes too. To be of no use for testing guesses, it matches only
// pieces of at least PieceBytes that look random.
package verify

import (
	"io"
)

const chunkBytes = 64 << 10

// Hit says where a secret was found, and which. It never holds the secret's content.
type Hit struct{ Secret, Offset int }

// ScanFile returns the first hit in a file, if there is one, and how many bytes it has searched.
func (x *Index) ScanFile(file io.ReaderAt) (int64, *Hit, error) {
	chunk := make([]byte, chunkBytes)
	defer clear(chunk)
	// Chunks overlap, so that a piece lies whole in one of them.
	for offset := 0; ; offset += chunkBytes - PieceBytes {
		size, err := file.ReadAt(chunk, int64(offset))
		if hit, found := x.Scan(chunk[:size]); found {
			return int64(offset), &Hit{hit.Secret, offset + hit.Offset}, nil
		}
		if err == io.EOF {
			return int64(offset + size), nil, nil
		} else if err != nil {
			return int64(offset), nil, err
		}
	}
}

// Scan returns the first hit in data. Any piece includes an aligned word, so only those are looked up at first.
func (x *Index) Scan(data []byte) (Hit, bool) {
	for at := 0; at+wordBytes <= len(data); at += wordBytes {
		if word := little.Uint64(data[at:]); isUniform(word) || !x.mayHold(word) {
			continue
		}
		for start := max(0, at+wordBytes-PieceBytes); start <= at && start+PieceBytes <= len(data); start++ {
			if secret, found := x.find([PieceBytes]byte(data[start:])); found {
				return Hit{secret, start}, true
			}
		}
	}
	return Hit{}, false
}
