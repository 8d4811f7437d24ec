package fakenet

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"

	"kipper/decoy-images/honey"
)

// Types of records, and the one flag, from the FastCGI specification.
const (
	beginRequest, endRequest, parameters, standardInput, standardOutput = 1, 3, 4, 5, 6
	keepConnection                                                      = 1
)

type recordHeader struct {
	Version, Type   uint8
	Request, Length uint16
	Padding, _      uint8
}

// answerFastCGI answers each request at the end of its input, and keeps only the start of its
// parameters. The standard library's server would hold all parameters of any number of requests.
func (s service) answerFastCGI(conn net.Conn) {
	defer conn.Close()
	input, keep := bufio.NewReader(conn), false
	var encoded bytes.Buffer
	for {
		var header recordHeader
		if binary.Read(input, binary.BigEndian, &header) != nil || header.Version != 1 {
			return
		}
		unread := int64(header.Length) + int64(header.Padding)
		if header.Type == beginRequest {
			roleAndFlags, err := input.Peek(3)
			keep = err == nil && roleAndFlags[2]&keepConnection != 0
			encoded.Reset()
		} else if header.Type == parameters {
			kept, _ := io.CopyN(&encoded, input, int64(min(int(header.Length), maxHeaderBytes-encoded.Len())))
			unread -= kept
		}
		if _, err := input.Discard(int(unread)); err != nil {
			return
		}
		if header.Type == standardInput && header.Length == 0 && (s.writePage(conn, header.Request, encoded.Bytes()) != nil || !keep) {
			return
		}
	}
}

// parameter finds one among pairs that are each two lengths, a name and a value.
func parameter(encoded []byte, name string) string {
	length := func() (size int) {
		width := 1
		if len(encoded) >= 4 && encoded[0] >= 0x80 {
			size, width = int(binary.BigEndian.Uint32(encoded)&math.MaxInt32), 4
		} else if len(encoded) > 0 {
			size = int(encoded[0])
		}
		encoded = encoded[min(width, len(encoded)):]
		return size
	}
	for len(encoded) > 0 {
		nameSize := length()
		end := nameSize + length()
		if end > len(encoded) {
			break
		}
		if string(encoded[:nameSize]) == name {
			return string(encoded[nameSize:end])
		}
		encoded = encoded[end:]
	}
	return ""
}

func (s service) writePage(conn net.Conn, request uint16, encoded []byte) error {
	page := s.answerFor(parameter(encoded, "HTTP_HOST"), parameter(encoded, "REQUEST_URI"))
	defer page.close()
	output := bufio.NewWriter(conn)
	// The writer keeps its first error for Flush.
	write := func(kind uint8, content []byte) error {
		_ = binary.Write(output, binary.BigEndian, recordHeader{Version: 1, Type: kind, Request: request, Length: uint16(len(content))})
		_, err := output.Write(content)
		return err
	}
	head := honey.PageHead(page.status, page.header)
	// The last record is empty, which ends the stream.
	for whole, part := io.MultiReader(head, page.body), make([]byte, 16<<10); ; {
		size, _ := io.ReadFull(whole, part)
		if write(standardOutput, part[:size]) != nil || size == 0 {
			break
		}
	}
	_ = write(endRequest, make([]byte, 8))
	return output.Flush()
}
