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

func built(t *testing.T, secrets ...[]byte) []byte {
	data := make([]byte, IndexSize(secrets))
	if _, err := BuildIndex(data, secrets); err != nil {
		t.Fatal(err)
	}
	return data
}

func indexOf(t *testing.T, secrets ...[]byte) *Index {
	index, err := OpenIndex(built(t, secrets...))
	if err != nil {
		t.Fatal(err)
	}
	return index
}

func TestSixteenBytesAreFoundAnywhereAndFifteenNowhere(t *testing.T) {
	secret := randomBytes(1, 40)
	index := indexOf(t, randomBytes(2, 32), secret)
	for start := range len(secret) - PieceBytes + 1 {
		for offset := range 41 - PieceBytes + 1 {
			for _, size := range []int{PieceBytes, PieceBytes - 1} {
				for _, reverse := range []bool{false, true} {
					data := make([]byte, 41)
					if copy(data[offset:], secret[start:start+size]); reverse {
						slices.Reverse(data)
					}
					hit, found := index.Scan(data)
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
	index := indexOf(t, secret)
	for offset := chunkBytes - 3*PieceBytes; offset < chunkBytes+PieceBytes; offset++ {
		data := make([]byte, offset+PieceBytes)
		if size, hit, err := index.ScanFile(bytes.NewReader(data)); size != int64(len(data)) || hit != nil || err != nil {
			t.Fatalf("in %d zeros: got %d, %v, %v", len(data), size, hit, err)
		}
		copy(data[offset:], secret)
		if _, hit, _ := index.ScanFile(bytes.NewReader(data)); hit == nil || hit.Offset < offset {
			t.Fatalf("at %d: got %v", offset, hit)
		}
	}
}

func TestAGuessablePieceCannotRaiseTheAlarm(t *testing.T) {
	padding := bytes.Repeat([]byte("ab"), 16)
	if hit, found := indexOf(t, slices.Concat(padding, randomBytes(3, 32))).Scan(padding); found {
		t.Errorf("got %v", hit)
	}
}

func TestEachOfManySecretsIsFoundAndOtherBytesAreNot(t *testing.T) {
	secrets := slices.Collect(slices.Chunk(randomBytes(1, 6000*128), 128))
	index := indexOf(t, secrets...)
	for number, secret := range secrets {
		if hit, found := index.Scan(secret[number%100:][:PieceBytes]); !found || hit.Secret != number {
			t.Fatalf("secret %d: got %v, %t", number, hit, found)
		}
	}
	if hit, found := index.Scan(randomBytes(2, 4<<20)); found {
		t.Errorf("got %v", hit)
	}
}

func TestAnIndexHoldsNoPieceOfItsSecret(t *testing.T) {
	secret := randomBytes(1, 256)
	data := built(t, secret)
	for at := range len(secret) - wordBytes + 1 {
		if bytes.Contains(data, secret[at:at+wordBytes]) {
			t.Fatalf("it has the bytes from %d", at)
		}
	}
	if bytes.Equal(data, built(t, secret)) {
		t.Error("it has no salt")
	}
}

func TestAnIndexThatWasNotBuiltIsRefused(t *testing.T) {
	data := built(t, randomBytes(1, 32))
	for _, wrong := range [][]byte{nil, data[:len(data)-1], make([]byte, len(data))} {
		if _, err := OpenIndex(wrong); err == nil {
			t.Errorf("%d bytes were taken", len(wrong))
		}
	}
}
