package redaction

import (
	"errors"
	"fmt"
)

// libhp's own limit.
const maxChangedBytes = 16 << 20

// MaxDifferenceBytes has room for the most content that is allowed, and for its lists.
const MaxDifferenceBytes = MaxKeptBytes + maxChangedBytes + 32<<20

const (
	wordBytes           = 8
	differenceHeadWords = 4
)

// overlay is bytes that are laid over a baseline, with the content of each range.
type overlay struct {
	ranges  Ranges
	content [][]byte
}

// difference is what turns a generation's baseline into one connection's process.
// hp-lib/src/difference.h has its format. The content lies in the bytes that were parsed.
type difference struct {
	// changes are the worker's own, from before it served anyone. kept is in no order.
	changes, kept overlay
}

// cursor reads a difference from its start. After an error it gives only nil.
type cursor struct {
	rest []byte
	err  error
}

func (c *cursor) take(size uint64) (taken []byte) {
	if c.err == nil && size > uint64(len(c.rest)) {
		c.err = errors.New("it is cut short")
	}
	if c.err == nil {
		taken, c.rest = c.rest[:size], c.rest[size:]
	}
	return taken
}

func (c *cursor) bounds(rangeCount uint64) (bounds []uint64) {
	for list := c.take(min(rangeCount, MaxDifferenceBytes) * 2 * wordBytes); len(list) > 0; list = list[wordBytes:] {
		bounds = append(bounds, little.Uint64(list))
	}
	return bounds
}

// fill takes the content of ranges that need not ascend.
func (c *cursor) fill(bounds []uint64, maxBytes uint64) (filled overlay) {
	for i := 0; c.err == nil && i < len(bounds); i += 2 {
		next := Range{bounds[i], bounds[i+1]}
		if next.End <= next.Start || next.End > userSpaceEnd {
			c.err = errors.New("a range is empty or out of bounds")
		} else if next.Size() > maxBytes {
			c.err = errors.New("its ranges cover more bytes than the limit")
		}
		maxBytes -= next.Size()
		filled.ranges, filled.content = append(filled.ranges, next), append(filled.content, c.take(next.Size()))
	}
	return filled
}

func parseDifference(data []byte) (parsed difference, err error) {
	c := &cursor{rest: data}
	head := c.bounds(differenceHeadWords / 2)
	if c.err != nil {
		return parsed, fmt.Errorf("the difference: %w", c.err)
	}
	mappings, changes, kept := c.bounds(head[1]), c.bounds(head[2]), c.bounds(head[3])
	parsed = difference{c.fill(changes, maxChangedBytes), c.fill(kept, MaxKeptBytes)}
	if c.err == nil && len(c.rest) > 0 {
		c.err = errors.New("it has bytes that belong to no range")
	}
	_, ofMappings := ParseRanges(mappings, userSpaceEnd)
	_, ofChanges := ParseRanges(changes, maxChangedBytes)
	if err := errors.Join(c.err, ofMappings, ofChanges); err != nil {
		return difference{}, fmt.Errorf("the difference: %w", err)
	}
	return parsed, nil
}

// Cleaning is what was done to a baseline, and must also be done to all that is laid over it.
type Cleaning struct {
	// Canary, unless it is zero, is production's stack canary and the value that replaces it.
	Canary Replacement
	// Erasures are for a worker's changes alone. Texts are also replaced in a connection's memory, into which
	// a server may have copied a credential.
	Erasures, Texts Texts
}

func (c Cleaning) apply(to overlay, texts ...Texts) {
	for i, content := range to.content {
		firstWord := min(-to.ranges[i].Start%wordBytes, uint64(len(content)))
		c.Canary.apply(content[firstWord:])
		for _, each := range texts {
			each.Replace(content)
		}
	}
}

func cleanDifference(data []byte, cleaning Cleaning) (difference, error) {
	parsed, err := parseDifference(data)
	cleaning.apply(parsed.changes, cleaning.Erasures, cleaning.Texts)
	cleaning.apply(parsed.kept, cleaning.Texts)
	return parsed, err
}

// CleanDifference checks a difference and rewrites it in place, for a template to apply.
func CleanDifference(data []byte, cleaning Cleaning) error {
	parsed, err := cleanDifference(data, cleaning)
	if err == nil && len(parsed.kept.ranges) == 0 {
		return errors.New("the difference holds no connection")
	}
	return err
}
