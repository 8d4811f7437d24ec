package transcript

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http/httputil"
	"slices"

	"kipper/controller/common/incident"
)

// MaxBodyBytes is the most that is decoded of one body. A small one can unpack to gigabytes.
const MaxBodyBytes = 8 << 20

// Decoded is a message's head and body, without the sizes of chunks and uncompressed.
type Decoded struct {
	Data []byte
	// Cut means that the body goes on, and Note says what was done to it.
	Cut  bool
	Note string
}

// Decode gives up to limit bytes of the body. What is not what its headers say is left as it was sent.
func (m Message) Decode(limit int) (decoded Decoded) {
	body := m.Body
	if isChunked(m.Head) {
		if joined, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(body))); err == nil || err == io.ErrUnexpectedEOF {
			body = joined
		} else {
			decoded.Note = "its chunks are malformed, and shown as sent"
		}
	}
	if coding := header(m.Head, "content-encoding"); coding != "" && coding != "identity" && len(body) > 0 {
		decoded.Note = "not decoded from " + incident.Shorten(incident.Printable([]byte(coding)), 40)
		if plain := unpack(coding, body, limit+1); len(plain) > 0 {
			body, decoded.Note = plain, "decoded from "+coding
		}
	}
	decoded.Data, decoded.Cut = slices.Concat(m.Head, body[:min(len(body), limit)]), len(body) > limit
	return decoded
}

// unpack returns what comes before any damage.
func unpack(coding string, body []byte, limit int) (plain []byte) {
	var reader io.Reader
	var err error
	switch coding {
	case "gzip", "x-gzip":
		reader, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		reader, err = zlib.NewReader(bytes.NewReader(body))
	default:
		return nil
	}
	if err == nil {
		plain, _ = io.ReadAll(io.LimitReader(reader, int64(limit)))
	}
	return plain
}
