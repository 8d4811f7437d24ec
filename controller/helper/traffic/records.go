package traffic

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"

	"kipper/controller/common/wire"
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

var errRecord = errors.New("a TLS record does not open with the connection's keys")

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
		end, plausible := recordEnd(r.unread)
		if plausible && len(r.unread) < end {
			break
		}
		if plausible {
			if text, opened := r.take(r.unread[:end]); opened {
				r.unread, plain = r.unread[end:], append(plain, text...)
				continue
			}
		}
		if r.inStep || r.bytesTried >= maxBytesTried {
			return plain, errRecord
		}
		r.unread = r.unread[1:]
	}
	return plain, nil
}

// recordEnd reads the header that data starts with.
func recordEnd(data []byte) (end int, plausible bool) {
	end = headerBytes + int(binary.BigEndian.Uint16(data[3:]))
	return end, data[0] >= changeCipherSpec && data[0] <= applicationData && data[1] == 3 && data[2] == 3 && end <= maxRecordBytes
}

// take opens one whole record. Only application data has a text.
func (r *records) take(record []byte) (text []byte, opened bool) {
	kind, content := r.next(record)
	if kind == applicationData {
		return content, true
	}
	if kind == handshake && r.update != nil && len(content) > 0 && content[0] == keyUpdate {
		r.update()
	}
	return nil, kind != 0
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
