package traffic

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"fmt"
	"hash"
	"slices"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"

	"kipper/controller/common/wire"
)

const (
	headerBytes = 5
	nonceBytes  = 12
	// In TLS 1.2, each of GCM's records carries the rest of its nonce.
	gcmSaltBytes = 4
)

// opener authenticates and decrypts a record, if it has that number in its direction.
type opener func(number uint64, record []byte) (kind byte, plain []byte, ok bool)

// suite is what a cipher suite's name says.
type suite struct {
	keyBytes int
	mode     string
	hash     func() hash.Hash
}

func parseSuite(name string) (suite, error) {
	hashes := map[string]func() hash.Hash{"SHA": sha1.New, "SHA256": sha256.New, "SHA384": sha512.New384}
	for part, parsed := range map[string]suite{
		"AES_128_GCM_": {keyBytes: 16, mode: "GCM"}, "AES_256_GCM_": {keyBytes: 32, mode: "GCM"},
		"AES_128_CBC_": {keyBytes: 16, mode: "CBC"}, "AES_256_CBC_": {keyBytes: 32, mode: "CBC"},
		"CHACHA20_POLY1305_": {keyBytes: 32, mode: "ChaCha"},
	} {
		if _, hashName, found := strings.Cut(name, part); found && hashes[hashName] != nil {
			parsed.hash = hashes[hashName]
			return parsed, nil
		}
	}
	return suite{}, fmt.Errorf("the cipher suite %s is not supported", name)
}

// aead cannot fail, as the key's size comes from the suite.
func (s suite) aead(key []byte) (aead cipher.AEAD) {
	if s.mode == "ChaCha" {
		aead, _ = chacha20poly1305.New(key)
		return aead
	}
	block, _ := aes.NewCipher(key)
	aead, _ = cipher.NewGCM(block)
	return aead
}

func nonce(base []byte, number uint64) []byte {
	mixed := slices.Clone(base)
	binary.BigEndian.PutUint64(mixed[4:], binary.BigEndian.Uint64(base[4:])^number)
	return mixed
}

// expand is HKDF-Expand-Label of RFC 8446, with no context.
func (s suite) expand(secret []byte, label string, size int) []byte {
	info := slices.Concat([]byte{0, byte(size), byte(len("tls13 " + label))}, []byte("tls13 "+label), []byte{0})
	key, _ := hkdf.Expand(s.hash, secret, string(info), size)
	return key
}

func (s suite) opener13(secret []byte) opener {
	aead, base := s.aead(s.expand(secret, "key", s.keyBytes)), s.expand(secret, "iv", nonceBytes)
	return func(number uint64, record []byte) (byte, []byte, bool) {
		plain, err := aead.Open(nil, nonce(base, number), record[headerBytes:], record[:headerBytes])
		for end := len(plain) - 1; err == nil && end >= 0; end-- {
			if plain[end] != 0 {
				return plain[end], plain[:end], true
			}
		}
		return 0, nil, false
	}
}

// keyBlock is the "key expansion" of RFC 5246.
func (s suite) keyBlock(secrets *wire.TrafficSecrets, size int) (block []byte) {
	prfHash := sha256.New
	if s.hash().Size() == sha512.Size384 {
		prfHash = sha512.New384
	}
	seed := slices.Concat([]byte("key expansion"), secrets.ServerRandom, secrets.ClientRandom)
	for chain := seed; len(block) < size; {
		chain = sign(prfHash, secrets.Master, chain)
		block = append(block, sign(prfHash, secrets.Master, chain, seed)...)
	}
	return block
}

func sign(hash func() hash.Hash, key []byte, parts ...[]byte) []byte {
	mac := hmac.New(hash, key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// covered is what TLS 1.2 authenticates beside a record's content.
func covered(number uint64, record []byte, size int) []byte {
	return binary.BigEndian.AppendUint16(append(binary.BigEndian.AppendUint64(nil, number), record[:3]...), uint16(size))
}

// opener12 takes 0 for the client's side, and 1 for the server's.
func (s suite) opener12(secrets *wire.TrafficSecrets, side int) opener {
	macBytes, saltBytes := 0, map[string]int{"GCM": gcmSaltBytes, "ChaCha": nonceBytes}[s.mode]
	if s.mode == "CBC" {
		macBytes = s.hash().Size()
	}
	block := s.keyBlock(secrets, 2*(macBytes+s.keyBytes+saltBytes))
	next := func(size int) []byte {
		part := block[side*size:][:size]
		block = block[2*size:]
		return part
	}
	macKey, key, salt := next(macBytes), next(s.keyBytes), next(saltBytes)
	if s.mode == "CBC" {
		return s.cbcOpener(macKey, key)
	}
	aead, explicit := s.aead(key), nonceBytes-saltBytes
	return func(number uint64, record []byte) (byte, []byte, bool) {
		body := record[headerBytes:]
		if len(body) < explicit+aead.Overhead() {
			return 0, nil, false
		}
		unique := slices.Concat(salt, body[:explicit])
		if explicit == 0 {
			unique = nonce(salt, number)
		}
		plain, err := aead.Open(nil, unique, body[explicit:], covered(number, record, len(body)-explicit-aead.Overhead()))
		return record[0], plain, err == nil
	}
}

// cbcOpener takes both orders of encrypting and signing. It answers nobody, so its timing tells nothing.
func (s suite) cbcOpener(macKey, key []byte) opener {
	block, _ := aes.NewCipher(key)
	decrypt := func(body []byte) []byte {
		if len(body) < 2*aes.BlockSize || len(body)%aes.BlockSize != 0 {
			return nil
		}
		plain := make([]byte, len(body)-aes.BlockSize)
		cipher.NewCBCDecrypter(block, body[:aes.BlockSize]).CryptBlocks(plain, body[aes.BlockSize:])
		return plain[:max(0, len(plain)-1-int(plain[len(plain)-1]))]
	}
	return func(number uint64, record []byte) (byte, []byte, bool) {
		verify := func(signed []byte) ([]byte, bool) {
			size := len(signed) - len(macKey)
			if size < 0 {
				return nil, false
			}
			return signed[:size], hmac.Equal(signed[size:], sign(s.hash, macKey, covered(number, record, size), signed[:size]))
		}
		if body, ok := verify(record[headerBytes:]); ok {
			return record[0], decrypt(body), true
		}
		plain, ok := verify(decrypt(record[headerBytes:]))
		return record[0], plain, ok
	}
}
