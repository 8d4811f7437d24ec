// Package doctor checks that a host can run decoys, and that its controller does.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/paths"
	"kipper/controller/common/problem"
	"kipper/controller/common/rootfs"
	"kipper/controller/common/webserver"
	"kipper/controller/task"
	"kipper/controller/task/production"
	"kipper/controller/tool/demo"
)

type check struct {
	name string
	run  func(context.Context) error
	cure string
}

const build = "install Kipper's packages again, or run `sudo make` in its folder"

var prerequisites = []check{
	{"running as root", isRoot, "use sudo"},
	{"Linux 6.1 or later", kernelIsRecent, "boot Debian 12's kernel or a later one"},
	{"user namespaces", userNamespacesWork, "run `sysctl user.max_user_namespaces=4096`, and not inside a container"},
	{"memory, pids and cpu cgroups", hasCgroups, "mount cgroups at /sys/fs/cgroup, and remove any cgroup_disable from the kernel's command line"},
	{"LXC", hasLXC, "run `apt-get install lxc`"},
	{"decoy image", exists(paths.DecoyRoot()+"/etc/passwd", paths.DecoyInit()), build},
	{"libhp", exists(paths.Lib("libhp.so.1")), build},
	{"CRIU", criuStarts, build + "; if it is built, the kernel needs CONFIG_CHECKPOINT_RESTORE and Kipper no seccomp filter"},
}

// findings prints what is found, and counts the failures.
type findings struct {
	output io.Writer
	failed int
}

func (f *findings) pass(name string) { fmt.Fprintf(f.output, "ok      %s\n", name) }

func (f *findings) add(found problem.Problem) {
	label := "WARNING"
	if !found.Warning {
		label = "FAILED"
		f.failed++
	}
	fmt.Fprintf(f.output, "%-7s %s: %s\n        cure: %s\n", label, found.Subject, found.Cause, found.Cure)
}

// Examine reports on each prerequisite and, if all hold, makes a real hand-off on a scratch site.
// Then it asks the controller of that configuration for its problems.
func Examine(ctx context.Context, output io.Writer, configPath string) error {
	found := &findings{output: output}
	examine := func(check check) {
		if err := check.run(ctx); err != nil {
			cause, _, _ := strings.Cut(err.Error(), "\nhint:")
			found.add(problem.Problem{Subject: check.name, Cause: cause, Cure: check.cure})
		} else {
			found.pass(check.name)
		}
	}
	for _, check := range prerequisites {
		examine(check)
	}
	const patched = "a honey-patched server"
	_, err := builtServer()
	if err != nil {
		cure := "traps need none; for the rest run `kipper-servers rebuild SERVER`, or `sudo make` in Kipper's folder"
		found.add(problem.Problem{Subject: patched, Cause: err.Error(), Cure: cure, Warning: true})
	} else {
		found.pass(patched)
	}
	if found.failed == 0 && err == nil {
		examine(check{"dump, redaction and restore into a decoy", handOff,
			"the kernel needs overlay and veth, /srv and the decoy image a file system that can shift ids " +
				"(ext4, xfs or btrfs), and kernel.yama.ptrace_scope must be below 3"})
	}
	found.askController(configPath)
	if found.failed > 0 {
		return fmt.Errorf("%d of the checks failed", found.failed)
	}
	return nil
}

func isRoot(context.Context) error {
	if uid := os.Geteuid(); uid != 0 {
		return fmt.Errorf("the uid is %d", uid)
	}
	return nil
}

func kernelIsRecent(context.Context) error {
	var system unix.Utsname
	var major, minor int
	_ = unix.Uname(&system)
	release := unix.ByteSliceToString(system.Release[:])
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err != nil || major*1000+minor < 6001 {
		return fmt.Errorf("the kernel is %s", release)
	}
	return nil
}

func userNamespacesWork(context.Context) error {
	namespace, err := rootfs.IDMap(os.Geteuid(), 1)
	namespace.Close()
	return err
}

func hasCgroups(context.Context) error {
	unified, _ := os.ReadFile("/sys/fs/cgroup/cgroup.controllers")
	for _, controller := range []string{"memory", "pids", "cpu"} {
		_, err := os.Stat("/sys/fs/cgroup/" + controller + "/cgroup.procs")
		if err != nil && !strings.Contains(" "+strings.TrimSpace(string(unified))+" ", " "+controller+" ") {
			return fmt.Errorf("there is no %s controller", controller)
		}
	}
	return nil
}

func hasLXC(context.Context) error {
	_, err := exec.LookPath("lxc-start")
	return err
}

func exists(names ...string) func(context.Context) error {
	return func(context.Context) error {
		for _, name := range names {
			if _, err := os.Stat(name); err != nil {
				return err
			}
		}
		return nil
	}
}

func criuStarts(ctx context.Context) error {
	files, err := task.ProbeCRIU(ctx)
	linux.CloseAll(files...)
	return err
}

func builtServer() (string, error) {
	for _, server := range webserver.Names() {
		programs, _ := filepath.Glob(paths.Lib("kipper/servers/" + server + "/sbin/*"))
		for _, program := range programs {
			if patched, _ := production.HoneyPatched(program); patched {
				return server, nil
			}
		}
	}
	return "", errors.New("none is built or installed")
}

func handOff(ctx context.Context) error {
	server, _ := builtServer()
	site, err := demo.Start(ctx, demo.Options{Server: server, Settings: []string{"decoys.warm = 1", demo.NoLeases, "traps.enabled = false"}})
	if err != nil {
		return err
	}
	defer site.Close()
	_, _, err = site.Attack(ctx)
	return err
}
