package redaction

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	criucore "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fs"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/inventory"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"google.golang.org/protobuf/proto"

	"kipper/redaction/image"
)

// dump is the images of one process with one thread and one descriptor.
type dump struct {
	pid        uint32
	inventory  *inventory.InventoryEntry
	core       *criucore.CoreEntry
	ids        *criucore.TaskKobjIdsEntry
	mm         *mm.MmEntry
	fs         *fs.FsEntry
	descriptor *fdinfo.FdinfoEntry
	files      []*fdinfo.FileEntry
	pages      *memory
}

// names gives the file name of each kind of image that a decoy gets, pages aside.
func (d *dump) names() map[string]string {
	names := map[string]string{
		"INVENTORY": "inventory.img",
		"PSTREE":    "pstree.img",
		"FILES":     "files.img",
		"SECCOMP":   "seccomp.img",
		"FDINFO":    fmt.Sprintf("fdinfo-%d.img", d.ids.GetFilesId()),
	}
	for kind, prefix := range map[string]string{"CORE": "core", "IDS": "ids", "MM": "mm", "FS": "fs", "PAGEMAP": "pagemap"} {
		names[kind] = fmt.Sprintf("%s-%d.img", prefix, d.pid)
	}
	return names
}

// discarded are files that CRIU writes about the surroundings of a process, and that a decoy does without.
var discarded = []string{"stats-dump", "timens-0.img", "apparmor.img", "cgroup.img"}

type message[T any] interface {
	*T
	proto.Message
}

// reader keeps the first error, so that a run of reads needs one check.
type reader struct {
	raw  map[string][]byte
	dump *dump
	err  error
}

func (r *reader) check(kind string, err error) {
	if r.err == nil && err != nil {
		r.err = fmt.Errorf("%s: %w", r.dump.names()[kind], err)
	}
}

func (r *reader) split(kind string) [][]byte {
	entries, err := image.Split(kind, r.raw[r.dump.names()[kind]])
	r.check(kind, err)
	return entries
}

func all[T any, M message[T]](r *reader, kind string, entries [][]byte) []M {
	messages, err := image.Decode[T, M](entries)
	r.check(kind, err)
	return messages
}

func one[T any, M message[T]](r *reader, kind string) M {
	messages := all[T, M](r, kind, r.split(kind))
	if len(messages) != 1 {
		r.check(kind, fmt.Errorf("%d entries where one is allowed", len(messages)))
		return new(T)
	}
	return messages[0]
}

func readDump(raw map[string][]byte) (*dump, error) {
	d := &dump{}
	r := &reader{raw: raw, dump: d}
	d.inventory = one[inventory.InventoryEntry](r, "INVENTORY")
	tree := one[pstree.PstreeEntry](r, "PSTREE")
	if len(tree.Threads) != 1 {
		r.check("PSTREE", errors.New("the process must have one thread"))
	}
	d.pid = tree.GetPid()
	d.core = one[criucore.CoreEntry](r, "CORE")
	d.ids = one[criucore.TaskKobjIdsEntry](r, "IDS")
	d.mm = one[mm.MmEntry](r, "MM")
	d.fs = one[fs.FsEntry](r, "FS")
	d.descriptor = one[fdinfo.FdinfoEntry](r, "FDINFO")
	d.files = all[fdinfo.FileEntry](r, "FILES", r.split("FILES"))
	d.pages = readPages(r)
	if r.err != nil {
		return nil, r.err
	}

	known := slices.Concat(slices.Collect(maps.Values(d.names())), discarded, []string{PagesName})
	for name := range raw {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the dump has an image of unknown type: %q", name)
		}
	}
	return d, nil
}

const pagesPresent = 1 << 2

func readPages(r *reader) *memory {
	entries := r.split("PAGEMAP")
	if len(entries) == 0 {
		r.check("PAGEMAP", errors.New("the image has no head"))
		return nil
	}
	var bounds []uint64
	for _, entry := range all[pagemap.PagemapEntry](r, "PAGEMAP", entries[1:]) {
		// CRIU 4.2 moved the count to a new field.
		count := max(entry.GetNrPages(), uint64(entry.GetCompatNrPages()))
		if entry.GetFlags()&pagesPresent == 0 || count > userSpaceEnd/PageSize {
			r.check("PAGEMAP", errors.New("an entry's pages are not in the dump"))
		}
		bounds = append(bounds, entry.GetVaddr(), entry.GetVaddr()+count*PageSize)
	}
	pages, err := newMemory(bounds, r.raw[PagesName])
	r.check("PAGEMAP", err)
	return pages
}

func rebuildInventory(old *inventory.InventoryEntry) *inventory.InventoryEntry {
	return &inventory.InventoryEntry{
		ImgVersion:        old.ImgVersion,
		FdinfoPerId:       old.FdinfoPerId,
		RootIds:           old.RootIds,
		NsPerId:           old.NsPerId,
		NetworkLockMethod: old.NetworkLockMethod,
		PluginsEntry:      &inventory.PluginsEntry{},
	}
}
