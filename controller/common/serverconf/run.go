package serverconf

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/serverhost"
)

// Identity is whom a program runs as, and what it sees.
type Identity struct {
	// UID and GID are 0 to stay the caller's.
	UID, GID    int
	Environment []string
	// Root, if set, takes the place of the caller's own root on the host. The controller's unit may
	// make files read-only that a server's program opens for writing.
	Root *os.File
}

// run runs a program where the server lives, and waits for it. In a container it has that container's limits.
func run(ctx context.Context, h serverhost.Host, as Identity, line []string, output, messages io.Writer) error {
	var command *exec.Cmd
	if h == "" {
		command = exec.CommandContext(ctx, line[0], line[1:]...)
		command.Env, command.SysProcAttr = append([]string{}, as.Environment...), &syscall.SysProcAttr{Setsid: true}
		if as.UID != 0 {
			command.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(as.UID), Gid: uint32(as.GID)}
		}
	} else {
		command = h.LXC(ctx, "lxc-attach", "--clear-env", "--uid", strconv.Itoa(as.UID), "--gid", strconv.Itoa(as.GID))
		command.Args = append(command.Args, "--", "/bin/sh")
		command.Stdin = strings.NewReader(script(as.Environment, line))
	}
	command.Dir, command.Stdout, command.Stderr, command.WaitDelay = "/", output, messages, time.Second
	if h != "" || as.Root == nil {
		return command.Run()
	}
	return linux.InRoot(as.Root, func() error {
		syscall.Umask(0o022)
		return command.Run()
	})
}

var shellVariable = regexp.MustCompile(`^[A-Za-z_]\w*=`)

// script carries the environment into a container. On a command line any user could read it, and
// in lxc-attach's own environment it would act on the host.
func script(environment, line []string) string {
	quote := func(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
	var text strings.Builder
	for _, variable := range environment {
		if shellVariable.MatchString(variable) {
			fmt.Fprintln(&text, "export", quote(variable))
		}
	}
	text.WriteString("exec </dev/null")
	for _, word := range line {
		text.WriteString(" " + quote(word))
	}
	return text.String() + "\n"
}
