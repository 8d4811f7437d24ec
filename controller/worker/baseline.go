package worker

import (
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/proto"

	"kipper/controller/linux"
	"kipper/controller/wire"
)

// libhp's own limits.
const (
	maxPagesBytes    = 256 << 20
	maxManifestBytes = 32 << 20
)

// Baseline is a copy of what a worker sealed. Its pages have not been cleaned yet.
type Baseline struct {
	Pages    *os.File
	Manifest *wire.Manifest
}

// memory opens the worker's memory, if the Hello's sizes are within bounds.
func (w *Worker) memory(hello *wire.Hello) (*os.File, error) {
	if pages := hello.GetPagesSize(); hello.GetAddress() >= 1<<47 || pages == 0 || pages > maxPagesBytes || hello.ManifestSize > maxManifestBytes {
		return nil, errors.New("the worker's baseline is empty or over the size limit")
	}
	memory, err := os.Open(w.Path("mem"))
	if err != nil {
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	if !w.Alive() {
		memory.Close()
		return nil, errors.New("the worker has ended")
	}
	return memory, nil
}

// ReadManifest reads what the worker says of its baseline.
func (w *Worker) ReadManifest(hello *wire.Hello) (*wire.Manifest, error) {
	memory, err := w.memory(hello)
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	packed := make([]byte, hello.ManifestSize)
	if _, err := memory.ReadAt(packed, int64(hello.Address+hello.PagesSize)); err != nil {
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	manifest := &wire.Manifest{}
	if err := proto.Unmarshal(packed, manifest); err != nil {
		return nil, fmt.Errorf("the worker's baseline is malformed: %w", err)
	}
	return manifest, nil
}

// ReadBaseline copies the baseline out of the worker's memory, without stopping the worker.
func (w *Worker) ReadBaseline(hello *wire.Hello, manifest *wire.Manifest) (*Baseline, error) {
	memory, err := w.memory(hello)
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	pages, err := linux.Memfd("baseline")
	if err != nil {
		return nil, err
	}
	size := int64(hello.PagesSize)
	if _, err := io.CopyN(pages, io.NewSectionReader(memory, int64(hello.Address), size), size); err != nil {
		pages.Close()
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return &Baseline{pages, manifest}, nil
}
