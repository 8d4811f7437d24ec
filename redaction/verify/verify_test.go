package verify

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestSixteenBytesAreFoundAnywhereAndFifteenNowhere(t *testing.T) {
	secret := randomBytes(1, 40)
	scanner := NewScanner([][]byte{randomBytes(2, 32), secret})
	for start := range len(secret) - PieceBytes + 1 {
		for offset := range 41 - PieceBytes + 1 {
			for _, size := range []int{PieceBytes, PieceBytes - 1} {
				for _, reverse := range []bool{false, true} {
					data := make([]byte, 41)
					if copy(data[offset:], secret[start:start+size]); reverse {
						slices.Reverse(data)
					}
					hit, found := scanner.Scan(data)
					if found != (size == PieceBytes) || (found && hit.Secret != 1) {
						t.Fatalf("%d bytes from %d, at %d, reversed %t: got %v, %t", size, start, offset, reverse, hit, found)
					}
				}
			}
		}
	}
}

func TestAPieceIsFoundAcrossChunksAndEveryByteIsCounted(t *testing.T) {
	secret := randomBytes(1, PieceBytes)
	scanner := NewScanner([][]byte{secret})
	for offset := chunkBytes - 3*PieceBytes; offset < chunkBytes+PieceBytes; offset++ {
		data := make([]byte, offset+PieceBytes)
		if size, hit, err := scanner.ScanFile(bytes.NewReader(data)); size != int64(len(data)) || hit != nil || err != nil {
			t.Fatalf("in %d zeros: got %d, %v, %v", len(data), size, hit, err)
		}
		copy(data[offset:], secret)
		if _, hit, _ := scanner.ScanFile(bytes.NewReader(data)); hit == nil || hit.Offset < offset {
			t.Fatalf("at %d: got %v", offset, hit)
		}
	}
}

func TestAGuessablePieceCannotRaiseTheAlarm(t *testing.T) {
	padding := bytes.Repeat([]byte("ab"), 16)
	if hit, found := NewScanner([][]byte{slices.Concat(padding, randomBytes(3, 32))}).Scan(padding); found {
		t.Errorf("got %v", hit)
	}
}
