package witness

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"

	"kipper/controller/wire"
)

const (
	changeCipherSpec, handshake, applicationData = 20, 22, 23
	keyUpdate                                    = 24

	maxRecordBytes = 18 << 10
	// How far ahead a record's number is looked for, and how much work all looking may take.
	maxNumbersTried = 1 << 16
	maxBytesTried   = 256 << 20
	bytesPerTry     = 512
)

// records opens one direction of a TLS connection that is joined in the middle. OpenSSL tells
// nobody a record's number, so it is found by trying.
type records struct {
	opener opener
	// update moves on to the next keys of TLS 1.3.
	update func()

	unread     []byte
	number     uint64
	inStep     bool
	bytesTried int
}

func newRecords(secrets *wire.TrafficSecrets) (client, server *records, err error) {
	suite, err := parseSuite(secrets.Suite)
	switch {
	case err != nil:
		return nil, nil, err
	case secrets.Version == tls.VersionTLS13 && len(secrets.Client) > 0 && len(secrets.Server) > 0:
		return records13(suite, secrets.Client), records13(suite, secrets.Server), nil
	case secrets.Version == tls.VersionTLS12 && len(secrets.Master) > 0:
		return &records{opener: suite.opener12(secrets, 0)}, &records{opener: suite.opener12(secrets, 1)}, nil
	}
	return nil, nil, fmt.Errorf("the worker gave no secrets for %s", tls.VersionName(uint16(secrets.Version)))
}

func records13(suite suite, secret []byte) *records {
	r := &records{opener: suite.opener13(secret)}
	r.update = func() {
		secret = suite.expand(secret, "traffic upd", suite.hash().Size())
		r.opener, r.number = suite.opener13(secret), 0
	}
	return r
}

// open returns the plain text of the records that data completes. After an error it is of no more use.
func (r *records) open(data []byte, afterGap bool) (plain []byte, err error) {
	if afterGap {
		r.unread, r.inStep = nil, false
	}
	for r.unread = append(r.unread, data...); len(r.unread) >= headerBytes; {
		end := headerBytes + int(binary.BigEndian.Uint16(r.unread[3:]))
		plausible := r.unread[0] >= changeCipherSpec && r.unread[0] <= applicationData && r.unread[1] == 3 && r.unread[2] == 3 && end <= maxRecordBytes
		if plausible && len(r.unread) < end {
			break
		}
		var kind byte
		var content []byte
		if plausible {
			kind, content = r.next(r.unread[:end])
		}
		if kind == 0 {
			if r.inStep || r.bytesTried >= maxBytesTried {
				return plain, errors.New("a TLS record does not open with the connection's keys")
			}
			r.unread = r.unread[1:]
			continue
		}
		if r.unread = r.unread[end:]; kind == applicationData {
			plain = append(plain, content...)
		} else if kind == handshake && r.update != nil && len(content) > 0 && content[0] == keyUpdate {
			r.update()
		}
	}
	return plain, nil
}

// next returns a kind of zero for a record that does not open.
func (r *records) next(record []byte) (kind byte, content []byte) {
	for ahead := range uint64(maxNumbersTried) {
		if kind, content, ok := r.opener(r.number+ahead, record); ok {
			r.number, r.inStep = r.number+ahead+1, true
			return kind, content
		}
		if r.bytesTried += bytesPerTry + len(record); r.inStep || r.bytesTried >= maxBytesTried {
			break
		}
	}
	return 0, nil
}
