// Package anonymize replaces IP addresses: with zeros, or by Crypto-PAn (Xu, Fan, Ammar and Moon,
// ICNP 2002), under which two addresses share as long a prefix as they did before.
package anonymize

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"github.com/google/renameio/v2"
)

// KeyBytes is the size of Crypto-PAn's key.
const KeyBytes = 32

const maxCached = 1 << 16

// Mapper replaces addresses. A nil one leaves them. It is for one goroutine.
type Mapper struct {
	// block is nil when addresses are zeroed.
	block         cipher.Block
	pad           [aes.BlockSize]byte
	input, output [aes.BlockSize]byte
	// flips has, for all bytes of an address but its last, the bits to flip in them.
	flips map[netip.Addr][aes.BlockSize]byte
}

// New takes a mode of "zero", "prefix" or nothing. Only "prefix" asks for the key.
func New(mode string, key func() ([]byte, error)) (*Mapper, error) {
	switch mode {
	case "":
		return nil, nil
	case "zero":
		return &Mapper{}, nil
	case "prefix":
		secret, err := key()
		if err != nil {
			return nil, err
		}
		mapper := &Mapper{flips: map[netip.Addr][aes.BlockSize]byte{}}
		mapper.block, _ = aes.NewCipher(secret[:aes.BlockSize])
		mapper.block.Encrypt(mapper.pad[:], secret[aes.BlockSize:KeyBytes])
		return mapper, nil
	}
	return nil, fmt.Errorf("--anonymize is %q; it must be one of: zero, prefix", mode)
}

// Key reads a key, and makes the file if there is none. With no path the key is new and is kept nowhere.
func Key(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, KeyBytes)
		_, _ = rand.Read(key)
		if path == "" {
			return key, nil
		}
		return key, renameio.WriteFile(path, key, 0o600)
	}
	if err == nil && (!info.Mode().IsRegular() || info.Size() != KeyBytes) {
		return nil, fmt.Errorf("the key %s must be a file of exactly %d bytes", path, KeyBytes)
	}
	return os.ReadFile(path)
}

// Address maps one address.
func (m *Mapper) Address(address netip.Addr) netip.Addr {
	switch {
	case m == nil || !address.IsValid():
		return address
	case address.Is4In6():
		return netip.AddrFrom16(m.Address(address.Unmap()).As16())
	case m.block == nil && address.Is4():
		return netip.IPv4Unspecified()
	case m.block == nil:
		return netip.IPv6Unspecified()
	}
	raw := address.As16()
	bytes := raw[len(raw)-address.BitLen()/8:]
	last := len(bytes) - 1
	network, _ := address.Prefix(8 * last)
	flips, known := m.flips[network.Addr()]
	if !known {
		for i := range last {
			flips[i] = m.flipsOf(bytes, i)
		}
		if len(m.flips) < maxCached {
			m.flips[network.Addr()] = flips
		}
	}
	flips[last] = m.flipsOf(bytes, last)
	for i := range bytes {
		bytes[i] ^= flips[i]
	}
	mapped, _ := netip.AddrFromSlice(bytes)
	return mapped
}

// flipsOf decides each bit of one byte by encrypting the address up to that bit, filled up with the pad.
func (m *Mapper) flipsOf(address []byte, index int) (flips byte) {
	m.input = m.pad
	copy(m.input[:], address[:index])
	for bit := range 8 {
		ofPad := byte(0xff >> bit)
		m.input[index] = address[index]&^ofPad | m.pad[index]&ofPad
		m.block.Encrypt(m.output[:], m.input[:])
		flips |= m.output[0] & 0x80 >> bit
	}
	return flips
}

// Endpoint maps the address, and keeps the port.
func (m *Mapper) Endpoint(endpoint netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(m.Address(endpoint.Addr()), endpoint.Port())
}
