// Package confine says how a decoy's process is confined, and checks from outside that it is.
// CRIU gives a restored process none of its container's confinement, so it goes into the images.
package confine

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/decoy/container"
	"kipper/controller/monitor/worker"
)

// Policy is what the redactor must make of a server's process.
func Policy(server *worker.Server, files calls.MappedFiles, planned *plan.Plan) calls.Policy {
	policy := calls.Policy{
		UID: uint32(server.UID), GID: uint32(server.GID), Files: map[string]string{}, Limits: planned.DecoyLimits, Seccomp: planned.DecoyFilter,
	}
	for _, file := range files {
		policy.Files[file.DumpName] = file.Path
	}
	return policy
}

// Check looks at a restored process from outside. Nothing may be sent to it unless this passes.
func Check(process *linux.Process, in *container.Container, server *worker.Server) error {
	status, err := process.Status()
	if err != nil {
		return err
	}
	first := in.Slot.FirstUID()
	var problems []error
	for name, wanted := range map[string]int{
		"Uid": first + server.UID, "Gid": first + server.GID, "Groups": first + server.GID,
		"NoNewPrivs": 1, "Seccomp": unix.SECCOMP_MODE_FILTER, "TracerPid": 0, "Threads": 1,
		"CapInh": 0, "CapPrm": 0, "CapEff": 0, "CapBnd": 0, "CapAmb": 0,
	} {
		if status.Number(name) != wanted {
			problems = append(problems, fmt.Errorf("its %s is %v, not %d", name, status[name], wanted))
		}
	}
	_, holdsMore := process.OnlySocket()
	problems = append(problems, sharesContainer(process, in), holdsMore)
	if !process.Alive() {
		problems = []error{errors.New("it has ended")}
	}
	if err := errors.Join(problems...); err != nil {
		return fmt.Errorf("the restored process is not confined: %w", err)
	}
	return nil
}

func sharesContainer(process *linux.Process, in *container.Container) error {
	kinds := []string{"user", "mnt", "pid", "net", "ipc", "uts", "cgroup"}
	have, haveErr := process.NamespaceIDs(kinds...)
	want, wantErr := in.Init.NamespaceIDs(kinds...)
	if haveErr != nil || wantErr != nil || have != want {
		return errors.New("it is outside the container's namespaces")
	}
	haveCgroups, haveErr := os.ReadFile(process.Path("cgroup"))
	wantCgroups, wantErr := os.ReadFile(in.Init.Path("cgroup"))
	if haveErr != nil || wantErr != nil || !bytes.Equal(haveCgroups, wantCgroups) {
		return errors.New("it is outside the container's cgroups")
	}
	root, _ := in.Root.Stat()
	for _, entry := range []string{"root", "cwd"} {
		if dir, _ := os.Stat(process.Path(entry)); !os.SameFile(root, dir) {
			return fmt.Errorf("its %s is not the container's root", entry)
		}
	}
	return nil
}
