package redaction

import (
	"errors"
	"fmt"
	"sort"
)

// PageSize is the unit of CRIU's memory images.
const PageSize = 4096

const userSpaceEnd = 1 << 47

// Range is the addresses from Start up to, and not including, End.
type Range struct{ Start, End uint64 }

// Size is its length in bytes.
func (r Range) Size() uint64 { return r.End - r.Start }

// Ranges are not empty, do not overlap and ascend.
type Ranges []Range

// ParseRanges checks a list of starts and ends that came from a worker.
func ParseRanges(bounds []uint64, maxBytes uint64) (Ranges, error) {
	if len(bounds)%2 != 0 {
		return nil, errors.New("a range has no end")
	}
	ranges := make(Ranges, 0, len(bounds)/2)
	var previous, total uint64
	for i := 0; i < len(bounds); i += 2 {
		next := Range{bounds[i], bounds[i+1]}
		if next.Start < previous || next.End <= next.Start || next.End > userSpaceEnd {
			return nil, fmt.Errorf("range %d is empty, out of order or out of bounds", i/2)
		}
		if total += next.Size(); total > maxBytes {
			return nil, fmt.Errorf("the ranges cover more than %d bytes", maxBytes)
		}
		ranges, previous = append(ranges, next), next.End
	}
	return ranges, nil
}

// firstEndingAfter returns the index of the first range that ends after address, or the length.
func (ranges Ranges) firstEndingAfter(address uint64) int {
	return sort.Search(len(ranges), func(i int) bool { return ranges[i].End > address })
}

// covers reports whether one range holds all of inner.
func (ranges Ranges) covers(inner Range) bool {
	i := ranges.firstEndingAfter(inner.Start)
	return i < len(ranges) && ranges[i].Start <= inner.Start && inner.Start < inner.End && inner.End <= ranges[i].End
}

// memory is runs of pages, and the addresses that they belong at.
type memory struct {
	ranges Ranges
	runs   [][]byte
}

// newMemory takes pages that lie end to end in data.
func newMemory(bounds []uint64, data []byte) (*memory, error) {
	ranges, err := ParseRanges(bounds, uint64(len(data)))
	if err != nil {
		return nil, err
	}
	pages := &memory{ranges: ranges}
	var offset uint64
	for _, run := range ranges {
		if run.Start%PageSize != 0 || run.End%PageSize != 0 {
			return nil, errors.New("a range is not whole pages")
		}
		pages.runs = append(pages.runs, data[offset:offset+run.Size()])
		offset += run.Size()
	}
	if offset != uint64(len(data)) {
		return nil, fmt.Errorf("the ranges cover %d bytes of %d", offset, len(data))
	}
	return pages, nil
}

// from returns the bytes from address to the end of its run, or nil if there is no such page.
func (m *memory) from(address uint64) []byte {
	i := m.ranges.firstEndingAfter(address)
	if i == len(m.ranges) || m.ranges[i].Start > address {
		return nil
	}
	return m.runs[i][address-m.ranges[i].Start:]
}
