package honey

// A trap's honeytoken is its source's address, encrypted, and then check digits. So no table is
// needed to say who took one, and a worker can pick it out: hp-lib/src/honeytoken.c.

import (
	"crypto/aes"
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"
	"math/big"
	"net/netip"
	"strings"
)

// TokenLength is that of a token without padding.
const TokenLength = tokenBodyLength + 6

const (
	tokenBodyLength = 22
	tokenBase       = 62
	tokenDigits     = digits + lower + upper
	// In the block, the network's first half is followed by its family, a mark of the name, and zeros.
	familyAt, nameAt, zerosAt = 8, 9, 12
)

// TokenKey makes and reads them.
type TokenKey [16]byte

// TokenKey returns the installation's. It tells nothing of the seed.
func (s Seed) TokenKey() TokenKey { return TokenKey(s.stream("token key").bytes(len(TokenKey{}))) }

// Salt is what check digits depend on. It need not be kept from workers.
func (k TokenKey) Salt() uint64 {
	sum := sha256.Sum256(k[:])
	return binary.LittleEndian.Uint64(sum[:])
}

// Mint returns a source's token of that name, with at least length letters. An IPv6 source is its /64.
func (k TokenKey) Mint(source netip.Addr, name string, length int) string {
	var block [aes.BlockSize]byte
	copy(block[:familyAt], source.AsSlice())
	block[familyAt] = byte(source.BitLen())
	mark := sha256.Sum256([]byte(name))
	copy(block[nameAt:zerosAt], mark[:])
	cipher, _ := aes.NewCipher(k[:])
	cipher.Encrypt(block[:], block[:])

	body := new(big.Int).SetBytes(block[:]).Text(tokenBase)
	body = strings.Repeat("0", tokenBodyLength-len(body)) + body
	padding := Seed(sha256.Sum256(block[:])).stream("padding").text(tokenDigits, max(0, length-TokenLength))
	return padding + body + k.checkDigits(body)
}

func (k TokenKey) checkDigits(body string) (check string) {
	hash := fnv.New64a()
	hash.Write(append(binary.LittleEndian.AppendUint64(nil, k.Salt()), body...))
	for rest := hash.Sum64(); len(check) < TokenLength-tokenBodyLength; rest /= tokenBase {
		check += string(tokenDigits[rest%tokenBase])
	}
	return check
}

// Taker returns the source that a token was made for.
func (k TokenKey) Taker(token string) (source string, isOurs bool) {
	if len(token) < TokenLength {
		return "", false
	}
	body := token[len(token)-TokenLength:][:tokenBodyLength]
	number, isNumber := new(big.Int).SetString(body, tokenBase)
	if !isNumber || number.BitLen() > 8*aes.BlockSize || !strings.HasSuffix(token, k.checkDigits(body)) {
		return "", false
	}
	var block, address [aes.BlockSize]byte
	cipher, _ := aes.NewCipher(k[:])
	cipher.Decrypt(block[:], number.FillBytes(block[:]))
	isOurs = binary.LittleEndian.Uint32(block[zerosAt:]) == 0
	if copy(address[:], block[:familyAt]); block[familyAt] == 32 {
		return netip.AddrFrom4([4]byte(address[:])).String(), isOurs
	}
	return netip.PrefixFrom(netip.AddrFrom16(address), 64).String(), isOurs
}
