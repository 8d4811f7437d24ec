// Package pcap reads pcap and pcapng files, and sums them up.
package pcap

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
)

const (
	maxRecordBytes = 512 << 10
	maxInterfaces  = 4096
	gzipMagic      = "\x1f\x8b"

	pcapMicroseconds, pcapNanoseconds = 0xa1b2c3d4, 0xa1b23c4d
	sectionBlock, byteOrderMark       = 0x0a0d0d0a, 0x1a2b3c4d
	interfaceBlock, simpleBlock       = 1, 3
	packetBlock, resolutionOption     = 6, 9
)

var (
	order = binary.BigEndian

	errNotACapture = errors.New("this is neither a pcap nor a pcapng file, plain or gzipped")
	// ErrDamaged means that the file was read only up to some place.
	ErrDamaged = errors.New("the capture is cut short or damaged")
)

const ethernet = 1

// link is one interface of a capture.
type link struct {
	kind           uint16
	ticksPerSecond uint64
}

func (l link) nanoseconds(ticks uint64) int64 {
	switch l.ticksPerSecond {
	case 1e6:
		return int64(ticks * 1e3)
	case 1e9:
		return int64(ticks)
	}
	high, low := bits.Mul64(ticks%l.ticksPerSecond, 1e9)
	fraction, _ := bits.Div64(high, low, l.ticksPerSecond)
	return int64(ticks/l.ticksPerSecond*1e9 + fraction)
}

// ip returns the IP packet in a frame, or nil.
func (l link) ip(frame []byte) []byte {
	const null, oldRaw, raw, loop, cooked, rawIPv4, rawIPv6, cooked2 = 0, 12, 101, 108, 113, 228, 229, 276
	var typeAt, start int
	switch l.kind {
	case ethernet:
		typeAt, start = 12, 14
	case cooked:
		typeAt, start = 14, 16
	case cooked2:
		typeAt, start = 0, 20
	case raw, oldRaw, rawIPv4, rawIPv6:
		return frame
	case null, loop:
		return frame[min(4, len(frame)):]
	default:
		return nil
	}
	for ; start <= len(frame); typeAt, start = start+2, start+4 {
		switch order.Uint16(frame[typeAt:]) {
		case 0x0800, 0x86dd:
			return frame[start:]
		case 0x8100, 0x88a8: // a VLAN's tag
		default:
			return nil
		}
	}
	return nil
}

// reader shows records where they lie in its buffer.
type reader struct {
	input     *bufio.Reader
	bigEndian bool
	visit     func(unixNano int64, ip []byte)
}

func (r *reader) uint16(data []byte) uint16 {
	if r.bigEndian {
		return binary.BigEndian.Uint16(data)
	}
	return binary.LittleEndian.Uint16(data)
}

func (r *reader) uint32(data []byte) uint32 {
	if r.bigEndian {
		return binary.BigEndian.Uint32(data)
	}
	return binary.LittleEndian.Uint32(data)
}

// peek returns nothing at a clean end of the file.
func (r *reader) peek(size int) ([]byte, error) {
	data, err := r.input.Peek(size)
	switch {
	case err == nil:
		return data, nil
	case err == io.EOF && len(data) == 0:
		return nil, nil
	case err == io.EOF:
		return nil, ErrDamaged
	case err == bufio.ErrBufferFull:
		return nil, fmt.Errorf("%w: a record is over 512 KiB", ErrDamaged)
	}
	return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
}

// read visits each frame of a pcap or pcapng file. The IP packet is nil if the frame holds none.
func read(input io.Reader, visit func(unixNano int64, ip []byte)) error {
	r := &reader{input: bufio.NewReaderSize(input, maxRecordBytes), visit: visit}
	if magic, _ := r.input.Peek(2); string(magic) == gzipMagic {
		unpacked, err := gzip.NewReader(r.input)
		if err != nil {
			return errNotACapture
		}
		r.input = bufio.NewReaderSize(unpacked, maxRecordBytes)
	}
	header, err := r.input.Peek(24)
	if err == io.EOF {
		return errNotACapture
	} else if err != nil {
		return err
	}
	for _, r.bigEndian = range []bool{false, true} {
		switch magic := r.uint32(header); magic {
		case sectionBlock:
			return r.readBlocks()
		case pcapMicroseconds, pcapNanoseconds:
			only := link{uint16(r.uint32(header[20:])), map[uint32]uint64{pcapMicroseconds: 1e6, pcapNanoseconds: 1e9}[magic]}
			_, _ = r.input.Discard(len(header))
			return r.readRecords(only)
		}
	}
	return errNotACapture
}

func (r *reader) readRecords(only link) error {
	const headerBytes = 16
	for {
		record, err := r.peek(headerBytes)
		if record != nil {
			record, err = r.peek(headerBytes + int(r.uint32(record[8:])))
		}
		if record == nil {
			return err
		}
		r.visit(int64(r.uint32(record))*1e9+only.nanoseconds(uint64(r.uint32(record[4:]))), only.ip(record[headerBytes:]))
		_, _ = r.input.Discard(len(record))
	}
}

func (r *reader) readBlocks() error {
	const frameBytes = 12
	var links []link
	for {
		block, err := r.peek(frameBytes)
		if block == nil {
			return err
		}
		kind := r.uint32(block)
		if kind == sectionBlock {
			links, r.bigEndian = nil, binary.BigEndian.Uint32(block[8:]) == byteOrderMark
		}
		size := int(r.uint32(block[4:]))
		if size < frameBytes || size%4 != 0 {
			return ErrDamaged
		}
		if kind == interfaceBlock || kind == packetBlock || kind == simpleBlock {
			if block, err = r.peek(size); err != nil {
				return err
			}
			switch body := block[8 : size-4]; {
			case kind == packetBlock && len(body) >= 20 && int(r.uint32(body)) < len(links) && int(r.uint32(body[12:])) <= len(body)-20:
				from := links[r.uint32(body)]
				r.visit(from.nanoseconds(uint64(r.uint32(body[4:]))<<32|uint64(r.uint32(body[8:]))), from.ip(body[20:][:r.uint32(body[12:])]))
			case kind == simpleBlock && len(body) >= 4 && len(links) > 0:
				r.visit(0, links[0].ip(body[4:]))
			case kind == interfaceBlock && len(body) >= 8 && len(links) < maxInterfaces:
				links = append(links, link{r.uint16(body), r.resolution(body[8:])})
			default:
				return ErrDamaged
			}
		}
		if _, err := r.input.Discard(size); err != nil {
			return ErrDamaged
		}
	}
}

// resolution finds an interface's ticks per second among its options.
func (r *reader) resolution(options []byte) uint64 {
	for len(options) >= 8 {
		if exponent := options[4]; r.uint16(options) == resolutionOption && exponent&0x80 != 0 {
			return 1 << min(exponent&0x7f, 63)
		} else if r.uint16(options) == resolutionOption {
			return uint64(math.Pow10(int(min(exponent, 18))))
		}
		options = options[min(len(options), 4+(int(r.uint16(options[2:]))+3)&^3):]
	}
	return 1e6
}
