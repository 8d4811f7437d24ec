package audit

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"

	"kipper/controller/common/serverconf"
)

func (i *inspector) addKey(place string, value []byte) {
	reversed := slices.Clone(value)
	slices.Reverse(reversed)
	i.search.add(i.finding("key", place), value)
	i.search.add(i.finding("key", place), reversed)
}

// addKeysOf reads the keys and pass phrases that a statement holds or names, in case libhp has
// overlooked them.
func (i *inspector) addKeysOf(statement *serverconf.Statement) {
	for _, word := range statement.Words[1:] {
		if start := strings.Index(word, "-----BEGIN "); start >= 0 {
			i.addPEM(statement.Place(), []byte(word[start:]))
			continue
		}
		namesPhrases := strings.HasSuffix(statement.Directive(), "ssl_password_file")
		if !strings.Contains(word, "/") && !namesPhrases {
			continue
		}
		path := i.config.KeyPath(word)
		if _, isKnown := i.ids[[2]string{"key", path}]; isKnown || statement.IsEntry {
			continue
		}
		if text, _ := serverconf.ReadFile(path); namesPhrases {
			i.addPhrases(path, text)
		} else {
			i.addPEM(path, text)
		}
	}
}

func (i *inspector) addPhrases(place string, lines []byte) {
	for line := range bytes.Lines(lines) {
		if phrase := bytes.TrimRight(line, "\r\n"); len(phrase) >= minDistinctBytes {
			i.search.addWhole(i.finding("key", place), phrase)
		}
	}
}

func (i *inspector) addPEM(place string, text []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		key, _ := ssh.ParseRawPrivateKey(pem.EncodeToMemory(block))
		for _, value := range privateValues(key) {
			i.addKey(place, value)
			// As text too, as in a copy of the file. A value can start at three offsets in base64.
			for skip := range 3 {
				i.search.add(i.finding("key", place), []byte(base64.RawStdEncoding.EncodeToString(value[skip:])))
			}
		}
	}
}

func privateValues(key any) (values [][]byte) {
	switch key := key.(type) {
	case *rsa.PrivateKey:
		values = append(values, key.D.Bytes())
		for _, prime := range key.Primes {
			// OpenSSL caches R squared modulo each prime, which gives the key away too.
			squared := new(big.Int).Lsh(big.NewInt(1), uint(128*len(prime.Bits())))
			values = append(values, prime.Bytes(), squared.Mod(squared, prime).Bytes())
		}
	case *ecdsa.PrivateKey:
		if scalar, err := key.Bytes(); err == nil {
			values = append(values, scalar)
		}
	case ed25519.PrivateKey:
		values = append(values, key.Seed())
	}
	return values
}
