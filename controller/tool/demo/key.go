package demo

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"time"
)

// KeyPath is the site's private key.
func (s *Scratch) KeyPath() string { return s.Path("conf/key.pem") }

func newKey(keyType string) (crypto.Signer, error) {
	switch keyType {
	case "", "rsa":
		return rsa.GenerateKey(rand.Reader, 2048)
	case "ecdsa":
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case "ed25519":
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, fmt.Errorf("there is no key type %q; choose from: rsa, ecdsa, ed25519", keyType)
}

func (s *Scratch) writeKey() error {
	key, err := newKey(s.KeyType)
	if err != nil {
		return err
	}
	subject := &x509.Certificate{
		Subject: pkix.Name{CommonName: "localhost"}, DNSNames: []string{"localhost"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0),
	}
	for _, address := range s.Addresses {
		subject.IPAddresses = append(subject.IPAddresses, address.AsSlice())
	}
	certificate, err := x509.CreateCertificate(rand.Reader, subject, subject, key.Public(), key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	labelled := append([]byte("REAL-SECRET\n"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...)
	if err := s.writeFile("conf/key.pem", labelled, 0o640); err != nil {
		return err
	}
	// lighttpd reads it again as its own user, when it restarts.
	if err := os.Chown(s.KeyPath(), 0, s.server.GID); err != nil {
		return err
	}
	return s.writeFile("conf/cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o644)
}
