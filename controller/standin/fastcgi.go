package standin

// This file runs in the helper.

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"slices"
)

// Types of records, and the one flag, from the FastCGI specification.
const (
	beginRequest, endRequest, standardInput, standardOutput = 1, 3, 5, 6
	keepConnection                                          = 1
)

type recordHeader struct {
	Version, Type   uint8
	Request, Length uint16
	Padding, _      uint8
}

// answerFastCGI answers each request at the end of its input, and keeps none of it. The standard
// library's server would hold all parameters of any number of requests.
func (s service) answerFastCGI(conn net.Conn) {
	defer conn.Close()
	input, keep := bufio.NewReader(conn), false
	for {
		var header recordHeader
		if binary.Read(input, binary.BigEndian, &header) != nil || header.Version != 1 {
			return
		}
		if header.Type == beginRequest {
			roleAndFlags, err := input.Peek(3)
			keep = err == nil && roleAndFlags[2]&keepConnection != 0
		}
		if _, err := input.Discard(int(header.Length) + int(header.Padding)); err != nil {
			return
		}
		if header.Type == standardInput && header.Length == 0 && (s.writePage(conn, header.Request) != nil || !keep) {
			return
		}
	}
}

func (s service) writePage(conn net.Conn, request uint16) error {
	output := bufio.NewWriter(conn)
	// The writer keeps its first error for Flush.
	write := func(kind uint8, content []byte) {
		_ = binary.Write(output, binary.BigEndian, recordHeader{Version: 1, Type: kind, Request: request, Length: uint16(len(content))})
		_, _ = output.Write(content)
	}
	write(standardOutput, fmt.Appendf(nil, "Status: 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n", len(s.Page)))
	for part := range slices.Chunk(s.Page, math.MaxUint16) {
		write(standardOutput, part)
	}
	write(standardOutput, nil)
	write(endRequest, make([]byte, 8))
	return output.Flush()
}
