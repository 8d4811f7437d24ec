package redaction

import (
	"bytes"
	"io"
	"testing"

	x86 "github.com/checkpoint-restore/go-criu/v8/crit/images/core-x86"
	criucore "github.com/checkpoint-restore/go-criu/v8/crit/images/criu-core"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fdinfo"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/fs"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/inventory"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/mm"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pagemap"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/regfile"
	skunix "github.com/checkpoint-restore/go-criu/v8/crit/images/sk-unix"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/vma"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"kipper/redaction/image"
)

const heap = 0x10000

// scene is a process with four pages of heap. The dump has them all, full of 'D'; the baseline
// has the first two, full of 'B'.
type scene struct {
	job     Job
	pages   []byte
	core    *criucore.CoreEntry
	mm      *mm.MmEntry
	pagemap *pagemap.PagemapEntry
	files   []proto.Message
	extra   map[string][]byte
}

func newScene() *scene {
	policy := Policy{UID: 33, GID: 33, Files: map[string]string{"file[1:2]": "/usr/sbin/server"}, Seccomp: []byte("filter!!")}
	file := func(id uint32, name string) proto.Message {
		return &fdinfo.FileEntry{Type: new(fdinfo.FdTypes_REG), Id: &id, Reg: &regfile.RegFileEntry{Name: &name}}
	}
	root := credentials(policy)
	root.CapBnd, root.NoNewPrivs = []uint32{0xffffffff, 0x1ff}, nil
	return &scene{
		job: Job{
			Baseline: bytes.Repeat([]byte("B"), 2*PageSize), Bounds: []uint64{heap, heap + 2*PageSize},
			WordAddress: heap + 16, Policy: policy,
			Keep: []uint64{heap + 16, heap + 32, heap + 2*PageSize - 10, heap + 2*PageSize + 10},
		},
		pages: bytes.Repeat([]byte("D"), 4*PageSize),
		core: &criucore.CoreEntry{
			Mtype: new(criucore.CoreEntry_X86_64),
			ThreadInfo: &x86.ThreadInfoX86{
				Gpregs: &x86.UserX86RegsEntry{R13: new(uint64(0x4444)), Sp: new(uint64(heap))},
				Fpregs: &x86.UserX86FpregsEntry{
					Mxcsr: new(uint32(0x1f80)), XmmSpace: []uint32{1, 2},
					Xsave: &x86.UserX86XsaveEntry{YmmhSpace: []uint32{3}, Hi16Zmm: []uint64{4}},
				},
			},
			Tc: &criucore.TaskCoreEntry{}, ThreadCore: &criucore.ThreadCoreEntry{Creds: root},
		},
		mm: &mm.MmEntry{Vmas: []*vma.VmaEntry{{
			Start: new(uint64(heap)), End: new(uint64(heap + 4*PageSize)), Status: new(uint32(areaRegular | anonPrivate)),
		}}},
		pagemap: &pagemap.PagemapEntry{Vaddr: new(uint64(heap)), NrPages: new(uint64(4)), Flags: new(uint32(pagesPresent))},
		files: []proto.Message{
			file(1, "/"), file(2, "file[1:2]"),
			&fdinfo.FileEntry{Type: new(fdinfo.FdTypes_UNIXSK), Id: new(uint32(3)), Usk: &skunix.UnixSkEntry{
				Ino: new(uint32(99)), Name: []byte("/run/controller.sock"),
			}},
		},
	}
}

// complete gives each required field that is not set its zero value.
func complete(message protoreflect.Message) {
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		required := field.Cardinality() == protoreflect.Required
		switch {
		case field.Message() != nil && field.IsList():
			for list, j := message.Get(field).List(), 0; j < list.Len(); j++ {
				complete(list.Get(j).Message())
			}
		case field.Message() != nil && (required || message.Has(field)):
			complete(message.Mutable(field).Message())
		case required && !message.Has(field):
			message.Set(field, message.NewField(field))
		}
	}
}

func (s *scene) raw(t testing.TB) map[string][]byte {
	ids := &criucore.TaskKobjIdsEntry{FilesId: new(uint32(2))}
	names := (&dump{pid: 7, ids: ids}).names()
	raw := map[string][]byte{"pages-1.img": s.pages}
	for kind, messages := range map[string][]proto.Message{
		"INVENTORY": {&inventory.InventoryEntry{}},
		"PSTREE":    {&pstree.PstreeEntry{Pid: new(uint32(7)), Threads: []uint32{7}}},
		"CORE":      {s.core},
		"IDS":       {ids},
		"MM":        {s.mm},
		"PAGEMAP":   {&pagemap.PagemapHead{}, s.pagemap},
		"FILES":     s.files,
		"FDINFO":    {&fdinfo.FdinfoEntry{Id: new(uint32(3))}},
		"FS":        {&fs.FsEntry{CwdId: new(uint32(1)), RootId: new(uint32(1))}},
	} {
		for _, message := range messages {
			complete(message.ProtoReflect())
		}
		var err error
		if raw[names[kind]], err = image.Encode(kind, messages...); err != nil {
			t.Fatal(err)
		}
	}
	for name, data := range s.extra {
		raw[name] = data
	}
	return raw
}

type written map[string][]byte

type writtenFile struct {
	written
	name string
}

func (f writtenFile) Write(data []byte) (int, error) {
	f.written[f.name] = append(f.written[f.name], data...)
	return len(data), nil
}

func (writtenFile) Close() error { return nil }

func (w written) create(name string) (io.WriteCloser, error) { return writtenFile{w, name}, nil }

func (s *scene) rebuild(t testing.TB) (written, Result, error) {
	output := written{}
	result, err := Rebuild(s.job, s.raw(t), output.create)
	return output, result, err
}
