package redaction

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"kipper/redaction/bypass"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"google.golang.org/protobuf/proto"
)

// Bits of a mapping's status, from CRIU's image.h.
const (
	areaRegular  = 1 << 0
	areaStack    = 1 << 1
	areaVsyscall = 1 << 2
	areaVDSO     = 1 << 3
	areaHeap     = 1 << 5
	filePrivate  = 1 << 6
	anonPrivate  = 1 << 9
	areaVvar     = 1 << 12
	areaGuard    = 1 << 16

	allowedStatus = areaRegular | areaStack | areaVsyscall | areaVDSO | areaHeap | filePrivate |
		anonPrivate | areaVvar | areaGuard
)

// pagePlan says where each byte of the decoy's memory comes from.
type pagePlan struct {
	job           Job
	mappings      []*vma.VmaEntry
	baseline      *memory
	dumped        *memory
	changes, kept overlay
}

func planPages(job Job, d *dump) (*pagePlan, error) {
	plan := &pagePlan{job: job, dumped: d.pages}
	var err error
	if plan.baseline, err = newMemory(job.Bounds, job.Baseline); err != nil {
		return nil, fmt.Errorf("the baseline: %w", err)
	}
	if len(job.Changes) > 0 && !bypass.On {
		cleaned, err := cleanDifference(job.Changes, job.Cleaning)
		if err != nil {
			return nil, err
		}
		plan.changes = cleaned.changes
	}
	if plan.kept.ranges, err = ParseRanges(job.Keep, MaxKeptBytes); err != nil {
		return nil, fmt.Errorf("the keep-list: %w", err)
	}
	if job.WordAddress%8 != 0 || !plan.kept.ranges.covers(Range{job.WordAddress, job.WordAddress + 8}) {
		return nil, errors.New("the keep-list does not cover the decoy word")
	}
	if len(d.mm.Aios) > 0 {
		return nil, errors.New("the process has an asynchronous I/O ring")
	}

	var previous uint64
	for _, mapping := range d.mm.Vmas {
		status, start, end := mapping.GetStatus(), mapping.GetStart(), mapping.GetEnd()
		if status&^allowedStatus != 0 {
			return nil, fmt.Errorf("the mapping at %#x is of an unknown or shared kind (%#x)", start, status)
		}
		if status&(areaVsyscall|areaVvar|areaGuard) != 0 {
			continue
		}
		if start < previous || end <= start || end > userSpaceEnd || (start|end)%PageSize != 0 {
			return nil, fmt.Errorf("the mapping at %#x is out of order or out of bounds", start)
		}
		plan.mappings, previous = append(plan.mappings, mapping), end
	}
	return plan, nil
}

// collect copies the kept ranges out of the dump. A page that it lacks was never written.
func (p *pagePlan) collect() {
	for _, kept := range p.kept.ranges {
		content := make([]byte, kept.Size())
		for at := kept.Start; at < kept.End; at = at&^(PageSize-1) + PageSize {
			page := p.dumped.from(at)
			copy(content[at-kept.Start:], page[:min(uint64(len(page)), PageSize-at%PageSize)])
		}
		p.kept.content = append(p.kept.content, content)
	}
	if !bypass.On {
		p.job.Cleaning.apply(p.kept, p.job.Cleaning.Texts)
	}
}

// wipe leaves no piece of the dump in this process.
func (p *pagePlan) wipe() {
	for _, content := range p.kept.content {
		clear(content)
	}
}

// next returns the first page at or after address that one of the ranges touches.
func (ranges Ranges) next(address uint64) uint64 {
	if i := ranges.firstEndingAfter(address); i < len(ranges) {
		return max(address, ranges[i].Start&^(PageSize-1))
	}
	return userSpaceEnd
}

func (o overlay) layOver(page []byte, address uint64) {
	for i := o.ranges.firstEndingAfter(address); i < len(o.ranges) && o.ranges[i].Start < address+PageSize; i++ {
		from := max(o.ranges[i].Start, address)
		copy(page[from-address:], o.content[i][from-o.ranges[i].Start:])
	}
}

// compose lays a page's changes over the baseline's bytes, and its kept bytes over both.
func (p *pagePlan) compose(page []byte, address uint64, base *memory) {
	clear(page)
	copy(page, base.from(address))
	p.changes.layOver(page, address)
	p.kept.layOver(page, address)
	if offset := p.job.WordAddress - address; offset < PageSize {
		binary.LittleEndian.PutUint64(page[offset:], DecoyWord)
	}
}

func (r Replacement) apply(data []byte) {
	for at := 0; r.Old != 0 && at+8 <= len(data); at += 8 {
		if binary.LittleEndian.Uint64(data[at:]) == r.Old {
			binary.LittleEndian.PutUint64(data[at:], r.New)
		}
	}
}

// write writes the pages and returns their pagemap. Any page that it leaves out is restored as
// zero, or from its file.
func (p *pagePlan) write(pages io.Writer) ([]proto.Message, error) {
	entries := []proto.Message{&pagemap.PagemapHead{PagesId: new(uint32(1))}}
	page := make([]byte, PageSize)
	p.collect()
	defer p.wipe()
	for _, mapping := range p.mappings {
		base := p.baseline
		// The vDSO is the kernel's code, which CRIU reads to find its symbols.
		if mapping.GetStatus()&areaVDSO != 0 || bypass.On {
			base = p.dumped
		}
		var last *pagemap.PagemapEntry
		for address := mapping.GetStart(); ; {
			nextKept := min(p.changes.ranges.next(address), p.kept.ranges.next(address))
			address = min(nextKept, base.ranges.next(address))
			if address >= mapping.GetEnd() {
				break
			}
			run := page
			if address == nextKept {
				p.compose(page, address, base)
			} else {
				run = base.from(address)
				run = run[:min(uint64(len(run)), nextKept-address, mapping.GetEnd()-address)]
			}
			if _, err := pages.Write(run); err != nil {
				return nil, err
			}

			if last == nil || last.GetVaddr()+last.GetNrPages()*PageSize != address {
				last = &pagemap.PagemapEntry{
					Vaddr: new(address), NrPages: new(uint64), CompatNrPages: new(uint32), Flags: new(uint32(pagesPresent)),
				}
				entries = append(entries, last)
			}
			*last.NrPages += uint64(len(run)) / PageSize
			*last.CompatNrPages = uint32(*last.NrPages)
			address += uint64(len(run))
		}
	}
	return entries, nil
}
