package redaction

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
)

func mustRebuild(t *testing.T, s *scene) (written, *dump) {
	output, result, err := s.rebuild(t)
	if err != nil || result.ChannelInode != 99 {
		t.Fatalf("got %+v, %v", result, err)
	}
	rebuilt, err := readDump(output)
	if err != nil {
		t.Fatal(err)
	}
	return output, rebuilt
}

func TestMemoryIsBaselinePlusKeepListAndNothingElse(t *testing.T) {
	_, rebuilt := mustRebuild(t, newScene())
	want := append(bytes.Repeat([]byte("B"), 2*PageSize), make([]byte, PageSize)...)
	binary.LittleEndian.PutUint64(want[16:], DecoyWord)
	copy(want[24:], "DDDDDDDD")
	copy(want[2*PageSize-10:], strings.Repeat("D", 20))
	if !bytes.Equal(rebuilt.pages.from(heap), want) || len(rebuilt.pages.ranges) != 1 {
		t.Errorf("the pages differ; their ranges are %v", rebuilt.pages.ranges)
	}
}

func TestCriu41PageCountsAreRead(t *testing.T) {
	s := newScene()
	s.pagemap = &pagemap.PagemapEntry{Vaddr: s.pagemap.Vaddr, Flags: s.pagemap.Flags, CompatNrPages: new(uint32(4))}
	if _, rebuilt := mustRebuild(t, s); rebuilt.pages.from(heap + 24)[0] != 'D' {
		t.Error("the kept bytes were not read")
	}
}

func TestACredentialThatSpansPagesIsReplacedInKeptMemory(t *testing.T) {
	s := newScene()
	copy(s.pages[2*PageSize-4:], "hunter22")
	s.job.Cleaning.Texts = NewTexts([]Substitution{{[]byte("hunter22"), []byte("qwerty99")}})
	if output, _ := mustRebuild(t, s); !bytes.Contains(output["pages-1.img"], []byte("Dqwerty99D")) {
		t.Error("it was not")
	}
}

func TestRegistersAreClearedAndConfinementAdded(t *testing.T) {
	output, rebuilt := mustRebuild(t, newScene())
	general, vector := rebuilt.core.ThreadInfo.Gpregs, rebuilt.core.ThreadInfo.Fpregs
	if general.GetR13() != 0 || general.GetSp() != heap || vector.GetMxcsr() != 0x1f80 ||
		!slices.Equal(vector.XmmSpace, []uint32{0, 0}) || vector.Xsave.YmmhSpace[0] != 0 || vector.Xsave.Hi16Zmm[0] != 0 {
		t.Errorf("the registers are %v and %v", general, vector)
	}
	creds := rebuilt.core.ThreadCore.Creds
	if !slices.Equal(creds.CapBnd, []uint32{0, 0}) || creds.GetNoNewPrivs() != 1 || !bytes.Contains(output["seccomp.img"], []byte("filter!!")) {
		t.Errorf("the credentials are %v", creds)
	}
	if files := string(output["files.img"]); !strings.Contains(files, "/usr/sbin/server") || strings.Contains(files, "controller") {
		t.Errorf("the files are %q", files)
	}
}

func TestAnythingUnknownStopsTheRebuild(t *testing.T) {
	for cause, spoil := range map[string]func(*scene){
		"unknown type":           func(s *scene) { s.extra = map[string][]byte{"pipes-data.img": nil} },
		"unknown or shared kind": func(s *scene) { *s.mm.Vmas[0].Status |= 1 << 8 },
		"did not start with":     func(s *scene) { s.job.Policy.Files = nil },
		"descriptor of type PIPE": func(s *scene) {
			s.files = append(s.files, &fdinfo.FileEntry{Type: new(fdinfo.FdTypes_PIPE)})
		},
		"not parked":       func(s *scene) { s.files = s.files[:2] },
		"is user 33":       func(s *scene) { s.job.Policy.UID = 34 },
		"bytes of":         func(s *scene) { *s.pagemap.NrPages = 3 },
		"cover more than":  func(s *scene) { s.pages = s.pages[:PageSize] },
		"not in the dump":  func(s *scene) { *s.pagemap.Flags = 1 },
		"out of order":     func(s *scene) { slices.Reverse(s.job.Keep) },
		"decoy word":       func(s *scene) { s.job.WordAddress = heap + 32 },
		"cut short":        func(s *scene) { s.extra = map[string][]byte{"mm-7.img": s.raw(t)["mm-7.img"][:14]} },
		"not a CORE image": func(s *scene) { s.extra = map[string][]byte{"core-7.img": nil} },
	} {
		s := newScene()
		spoil(s)
		if _, _, err := s.rebuild(t); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("wanted an error about %q, got %v", cause, err)
		}
	}
}

func TestCleanBaseline(t *testing.T) {
	const canary = 0x1122334455667700
	key, pages := make([]byte, 64), make([]byte, PageSize)
	_, _ = rand.Read(key)
	reversed := slices.Clone(key)
	slices.Reverse(reversed)
	binary.LittleEndian.PutUint64(pages[canaryOffset:], canary)
	copy(pages[101:], key[5:20])
	copy(pages[PageSize-64:], reversed)
	copy(pages[300:], "TOKEN=sesame\x00 sesame stays")

	cleaned, err := CleanBaseline([]uint64{heap, heap + PageSize}, pages, heap, Secrets{
		Keys: [][]byte{key}, Environment: [][]byte{[]byte("TOKEN=sesame")},
	}, NewTexts([]Substitution{{[]byte("sesame"), []byte("qzhwke")}}))
	if err != nil || cleaned.Canary.Old != canary || string(bytes.Join(cleaned.Placed, nil)) != "qzhwke" {
		t.Fatalf("got %+v, %v", cleaned, err)
	}
	if now := binary.LittleEndian.Uint64(pages[canaryOffset:]); now == canary || now != cleaned.Canary.New {
		t.Errorf("the canary is %#x", now)
	}
	for at := range len(key) - 7 {
		if bytes.Contains(pages, key[at:at+8]) || bytes.Contains(pages, reversed[at:at+8]) {
			t.Errorf("the piece at %d is left", at)
		}
	}
	if want := strings.Repeat("\x00", 13) + " qzhwke stays"; string(pages[300:326]) != want {
		t.Errorf("the text is %q", pages[300:326])
	}
}

// A lying image gets an error, or images that hold no more than the job allows.
func FuzzImages(f *testing.F) {
	s := newScene()
	valid := s.raw(f)
	names := slices.Sorted(maps.Keys(valid))
	for i, name := range names {
		if name != "pages-1.img" {
			f.Add(uint8(i), valid[name])
		}
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		raw, output := maps.Clone(valid), written{}
		raw[names[int(which)%len(names)]] = data
		if _, err := Rebuild(s.job, raw, output.create); err == nil && len(output["pages-1.img"]) > 8*PageSize {
			t.Errorf("%d bytes of pages came from nowhere", len(output["pages-1.img"]))
		}
	})
}

// Whatever the keep-list says, no byte of the dump outside it gets through.
func FuzzKeepList(f *testing.F) {
	s := newScene()
	raw := s.raw(f)
	seed, _ := binary.Append(nil, binary.LittleEndian, s.job.Keep)
	f.Add(seed, s.job.WordAddress)
	f.Fuzz(func(t *testing.T, packed []byte, wordAddress uint64) {
		job, output := s.job, written{}
		job.Keep, job.WordAddress = make([]uint64, len(packed)/8), wordAddress
		_, _ = binary.Decode(packed, binary.LittleEndian, job.Keep)
		if _, err := Rebuild(job, raw, output.create); err != nil {
			return
		}
		rebuilt, err := readDump(output)
		keep, _ := ParseRanges(job.Keep, MaxKeptBytes)
		if err != nil {
			t.Fatal(err)
		}
		for address := uint64(heap); address < heap+4*PageSize; address++ {
			if rest := rebuilt.pages.from(address); rest != nil && rest[0] == 'D' && !keep.covers(Range{address, address + 1}) {
				t.Fatalf("the byte at %#x got through", address)
			}
		}
	})
}
