package patchnew

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// The states of the changed files, each in a folder of the workspace.
const (
	asShipped = "a"
	honey     = "b"
	unfixed   = "unfixed"
)

// workspace holds copies of the files that a fix changes. The source itself is only read.
type workspace struct {
	ctx    context.Context
	dir    string
	source source
}

func (w *workspace) path(state, file string) string { return filepath.Join(w.dir, state, file) }

// run returns a tool's output and whether it succeeded. Status 1 is an answer, and no error.
func (w *workspace) run(input, program string, arguments ...string) (output string, succeeded bool, err error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(w.ctx, program, arguments...)
	command.Dir, command.Stdin, command.Stderr = w.dir, strings.NewReader(input), &stderr
	stdout, err := command.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", false, fmt.Errorf("%w\nhint: install the packages coccinelle, diffutils and patch", err)
	case w.ctx.Err() != nil:
		return "", false, context.Cause(w.ctx)
	case err != nil && command.ProcessState.ExitCode() != 1:
		return "", false, fmt.Errorf("%s: %w: %.500s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(stdout), err == nil, nil
}

func (w *workspace) copySource(state string) error {
	for _, file := range w.source.files {
		content, err := os.ReadFile(filepath.Join(w.source.dir, file))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(w.path(state, file)), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(w.path(state, file), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// apply patches a fresh copy of the source, and counts the hunks that do not fit.
func (w *workspace) apply(diff, state string, flags ...string) (failed int, err error) {
	if err := w.copySource(state); err != nil {
		return 0, err
	}
	output, _, err := w.run(diff, "patch", append(flags, "--directory", state, "--strip", strconv.Itoa(w.source.strip),
		"--unified", "--force", "--no-backup-if-mismatch", "--reject-file=-")...)
	return strings.Count(output, " FAILED at "), err
}

// makeStates makes each state. The source may have the fix already, or still lack it.
func (w *workspace) makeStates(diff string) error {
	if err := w.copySource(asShipped); err != nil {
		return err
	}
	// With fuzz, a hunk that only adds lines fits a source that has them already.
	notUndone, err := w.apply(diff, unfixed, "--reverse", "--fuzz=1")
	if err != nil {
		return err
	}
	notApplied, err := w.apply(diff, honey, "--fuzz=1")
	switch {
	case err != nil:
		return err
	case notUndone > 0 && notApplied == 0:
		return w.copySource(unfixed)
	case notUndone >= strings.Count(diff, "\n@@ "):
		return fmt.Errorf("the fix fits %s neither as applied nor as missing; later changes may have replaced it", w.source.dir)
	}
	// Later fixes may have changed some hunks. The others still say which tests are new.
	return w.copySource(honey)
}

// newLines returns the numbers of the lines that the fix adds to a file.
func (w *workspace) newLines(file string) (map[int]bool, error) {
	output, _, err := w.run("", "diff", "--ignore-all-space", "--unchanged-line-format=", "--old-line-format=",
		"--new-line-format=%dn ", w.path(unfixed, file), w.path(honey, file))
	lines := map[int]bool{}
	for field := range strings.FieldsSeq(output) {
		number, _ := strconv.Atoi(field)
		lines[number] = true
	}
	return lines, err
}

// honeyPatch includes the fix if the source lacks it.
func (w *workspace) honeyPatch() (patch string, err error) {
	for _, file := range w.source.files {
		from, to := filepath.Join(asShipped, file), filepath.Join(honey, file)
		// Little context, so that the patch fits beside the others and in both Debian releases.
		output, _, err := w.run("", "diff", "--unified=2", "--label", from, "--label", to, from, to)
		if err != nil {
			return "", err
		}
		patch += output
	}
	return patch, nil
}
