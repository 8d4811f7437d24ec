package task

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/paths"
	"kipper/controller/monitor/criu"
)

// ProbeCRIU opens CRIU, and has it write what it learns of the kernel to a new folder. Close both.
func ProbeCRIU(ctx context.Context) ([]*os.File, error) {
	binary, err := os.Open(paths.CRIU())
	if err != nil {
		return nil, fmt.Errorf("CRIU is missing: %w", err)
	}
	cache, err := linux.Tmpfs("criu-cache", 1<<20, 0o700)
	if err != nil {
		binary.Close()
		return nil, err
	}
	// The verdict of `check` covers features that a hand-off never uses; only the cache matters.
	probe := exec.CommandContext(ctx, paths.CRIU(), "--no-default-config", "check", "--feature", "timens")
	probe.ExtraFiles = []*os.File{nil, cache}
	output, _ := probe.CombinedOutput()
	if _, err := os.Stat(linux.PathOf(cache) + "/criu.kdat"); err != nil {
		linux.CloseAll(binary, cache)
		return nil, fmt.Errorf("CRIU cannot probe this kernel: %s", criu.ErrorLines(string(output)))
	}
	return []*os.File{binary, cache}, nil
}

func probeCRIU(call ipc.Call, _ ipc.None) (ipc.None, error) {
	files, err := ProbeCRIU(call.Context)
	if err != nil {
		return ipc.None{}, err
	}
	defer linux.CloseAll(files...)
	return ipc.None{}, call.Give(files...)
}
