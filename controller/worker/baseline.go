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

// ReadBaseline copies the baseline out of the worker's memory, without stopping the worker.
func (w *Worker) ReadBaseline(hello *wire.Hello) (*Baseline, error) {
	start, pagesSize, manifestSize := hello.GetAddress(), hello.GetPagesSize(), hello.GetManifestSize()
	if start >= 1<<47 || pagesSize == 0 || pagesSize > maxPagesBytes || manifestSize > maxManifestBytes {
		return nil, errors.New("the worker's baseline is empty or over the size limit")
	}
	memory, err := os.Open(w.Path("mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	if !w.Alive() {
		return nil, errors.New("the worker has ended")
	}

	baseline := &Baseline{Manifest: &wire.Manifest{}}
	packed := make([]byte, manifestSize)
	if _, err := memory.ReadAt(packed, int64(start+pagesSize)); err != nil {
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	if err := proto.Unmarshal(packed, baseline.Manifest); err != nil {
		return nil, fmt.Errorf("the worker's baseline is malformed: %w", err)
	}
	if baseline.Pages, err = linux.Memfd("baseline"); err != nil {
		return nil, err
	}
	if _, err := io.CopyN(baseline.Pages, io.NewSectionReader(memory, int64(start), int64(pagesSize)), int64(pagesSize)); err != nil {
		baseline.Pages.Close()
		return nil, fmt.Errorf("reading the worker's baseline: %w", err)
	}
	return baseline, nil
}
