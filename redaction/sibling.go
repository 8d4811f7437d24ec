package redaction

// Workers of one generation start from almost the same memory. So only the first one's baseline is
// kept whole, and the others borrow from it each page that cleaning left as they have it.

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// A secret can reach this far into pages that look the same as the cleaned ones, and is found only whole.
const marginPages = 3

// libhp's own limit.
const maxBaselineBytes = 256 << 20

// Layout says at which addresses a baseline's pages belong. Each list has starts and ends.
type Layout struct {
	Own []uint64
	// Borrowed are the pages to take from a sibling's baseline, which has those in Sibling.
	Borrowed, Sibling []uint64
}

func addPage(bounds []uint64, address uint64) []uint64 {
	if last := len(bounds) - 1; last > 0 && bounds[last] == address {
		bounds[last] += PageSize
		return bounds
	}
	return append(bounds, address, address+PageSize)
}

// Difference writes to own the pages of a raw baseline that it cannot borrow from a cleaned one.
func Difference(bounds []uint64, raw io.Reader, siblingBounds []uint64, siblingPages []byte, own io.Writer) (Layout, error) {
	ranges, err := ParseRanges(bounds, maxBaselineBytes)
	if err != nil {
		return Layout{}, err
	}
	sibling, err := newMemory(siblingBounds, siblingPages)
	if err != nil {
		return Layout{}, err
	}
	var addresses []uint64
	for _, run := range ranges {
		for address := run.Start; address < run.End; address += PageSize {
			addresses = append(addresses, address)
		}
	}
	buffer, isOwn := make([]byte, 64*PageSize), make([]bool, len(addresses))
	defer clear(buffer)
	lastChange := -marginPages - 1
	for i, address := range addresses {
		at := i * PageSize % len(buffer)
		if at == 0 {
			if _, err := io.ReadFull(raw, buffer[:min(len(buffer), (len(addresses)-i)*PageSize)]); err != nil {
				return Layout{}, err
			}
		}
		first := i
		if !bytes.HasPrefix(sibling.from(address), buffer[at:at+PageSize]) {
			first, lastChange = max(0, i-marginPages), i
		}
		for near := first; near <= i && i <= lastChange+marginPages; near++ {
			if isOwn[near] {
				continue
			}
			page := buffer[at : at+PageSize]
			if near < i {
				// It may have left the buffer, and was the same as the sibling's.
				page = sibling.from(addresses[near])[:PageSize]
			}
			isOwn[near] = true
			if _, err := own.Write(page); err != nil {
				return Layout{}, err
			}
		}
	}

	layout := Layout{Sibling: siblingBounds}
	for i, address := range addresses {
		if isOwn[i] {
			layout.Own = addPage(layout.Own, address)
		} else {
			layout.Borrowed = addPage(layout.Borrowed, address)
		}
	}
	return layout, nil
}

// assemble puts a baseline's own pages and the borrowed ones together.
func (l Layout) assemble(ownPages, siblingPages []byte) (*memory, error) {
	whole, err := newMemory(l.Own, ownPages)
	if err != nil || len(l.Borrowed) == 0 {
		return whole, err
	}
	sibling, err := newMemory(l.Sibling, siblingPages)
	if err != nil {
		return nil, err
	}
	borrowed, err := ParseRanges(l.Borrowed, uint64(len(siblingPages)))
	if err != nil {
		return nil, err
	}
	for _, run := range borrowed {
		content := sibling.from(run.Start)
		if uint64(len(content)) < run.Size() {
			return nil, errors.New("it borrows a page that its sibling lacks")
		}
		at := whole.ranges.firstEndingAfter(run.Start)
		whole.ranges, whole.runs = slices.Insert(whole.ranges, at, run), slices.Insert(whole.runs, at, content[:run.Size()])
	}
	return whole, nil
}
