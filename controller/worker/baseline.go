package worker

import (
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/protobuf/proto"

	"kipper/controller/wire"
)

// libhp's own limits.
const (
	maxPagesBytes    = 256 << 20
	maxManifestBytes = 32 << 20
)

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

// ReadBaseline gives read the pages that the worker sealed, without stopping the worker.
func (w *Worker) ReadBaseline(hello *wire.Hello, read func(pages *io.SectionReader) error) error {
	memory, err := w.memory(hello)
	if err != nil {
		return err
	}
	defer memory.Close()
	if err := read(io.NewSectionReader(memory, int64(hello.Address), int64(hello.PagesSize))); err != nil {
		return fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return nil
}
