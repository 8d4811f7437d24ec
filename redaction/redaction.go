// Package redaction builds the images that a decoy is restored from, and cleans the difference that a
// template applies. It copies nothing from a dump unless a rule here names it: memory is the baseline, the
// worker's changes and the keep-list, and credentials, limits and paths come from the policy.
// It knows nothing of allocators or web servers.
package redaction

import (
	"errors"
	"fmt"
	"io"

	"github.com/checkpoint-restore/go-criu/v8/crit/images/pstree"
	"github.com/checkpoint-restore/go-criu/v8/crit/images/seccomp"
	"google.golang.org/protobuf/proto"

	"kipper/redaction/image"
)

// DecoyWord tells libhp that it has been restored. See hp-lib/src/park.c.
const DecoyWord = 0x796f6365642d7068

// PagesName is the image that holds a process's memory.
const PagesName = "pages-1.img"

// MaxKeptBytes bounds a connection's own memory.
const MaxKeptBytes = 128 << 20

// Job is all that decides one set of images.
type Job struct {
	// Baseline is the cleaned pages, and Bounds the starts and ends of their ranges.
	Baseline []byte
	Bounds   []uint64
	Cleaning Cleaning
	// Changes, unless it is empty, is a difference with the worker's changes. It is cleaned in place.
	Changes []byte
	// Keep is starts and ends of ranges, as the worker gave them.
	Keep        []uint64
	WordAddress uint64
	Policy      Policy
}

// Replacement swaps one machine word for another.
type Replacement struct{ Old, New uint64 }

// Policy is what the restored process may be.
type Policy struct {
	UID, GID uint32
	// Files maps each file that may be mapped, under the name that the dump gives it, to its path.
	Files map[string]string
	// Limits are soft and hard resource limits, by resource number.
	Limits [][2]uint64
	// Seccomp is a classic BPF program.
	Seccomp []byte
}

// Output creates one file of the new images.
type Output func(name string) (io.WriteCloser, error)

// Result tells the restorer what it needs to know.
type Result struct {
	// ChannelInode names the socket to replace with the controller's.
	ChannelInode uint32
}

// Rebuild writes new images. raw holds every file of the dump.
func Rebuild(job Job, raw map[string][]byte, output Output) (Result, error) {
	dump, err := readDump(raw)
	if err != nil {
		return Result{}, err
	}
	files, channelInode, err := rebuildFiles(dump, job.Policy)
	if err != nil {
		return Result{}, err
	}
	core, err := rebuildCore(dump.core, job.Policy)
	if err != nil {
		return Result{}, err
	}
	plan, err := planPages(job, dump)
	if err != nil {
		return Result{}, err
	}

	pages, err := output(PagesName)
	if err != nil {
		return Result{}, err
	}
	pagemap, err := plan.write(pages)
	if err = errors.Join(err, pages.Close()); err != nil {
		return Result{}, err
	}

	pid := dump.pid
	tree := &pstree.PstreeEntry{Pid: &pid, Ppid: new(uint32), Pgid: &pid, Sid: &pid, Threads: []uint32{pid}}
	filter := &seccomp.SeccompEntry{SeccompFilters: []*seccomp.SeccompFilter{{Filter: job.Policy.Seccomp}}}
	names := dump.names()
	for kind, messages := range map[string][]proto.Message{
		"INVENTORY": {rebuildInventory(dump.inventory)},
		"PSTREE":    {tree},
		"CORE":      {core},
		"IDS":       {dump.ids},
		"MM":        {dump.mm},
		"PAGEMAP":   pagemap,
		"FILES":     files,
		"FDINFO":    {dump.descriptor},
		"FS":        {dump.fs},
		"SECCOMP":   {filter},
	} {
		if err := writeImage(output, names[kind], kind, messages); err != nil {
			return Result{}, fmt.Errorf("writing %s: %w", names[kind], err)
		}
	}
	return Result{ChannelInode: channelInode}, nil
}

func writeImage(output Output, name, kind string, messages []proto.Message) error {
	data, err := image.Encode(kind, messages...)
	if err != nil {
		return err
	}
	file, err := output(name)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}
