package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"kipper/controller/linux"
	"kipper/controller/sandbox"
	"kipper/controller/worker"
)

const startTimeout = time.Minute

var (
	libraryFolder = regexp.MustCompile(` (/.*)/libhp\.so`)
	// These variables name descriptors and processes of production's own.
	aboutOneRun = regexp.MustCompile(`^(LISTEN_|LIGHTTPD_|NOTIFY_SOCKET=)`)
)

// recipe is how one kind of server is run and made to hand off, whatever its configuration.
type recipe struct {
	configFlag string
	// addition goes at the end of the copy's configuration.
	addition string
	// trigger is a request. PATH stands for a path of the site's.
	trigger string
}

var recipes = map[string]recipe{
	"nginx":  {"-c", "", "GET PATH\nRange: bytes=-17208,-9223372036854758792"},
	"apache": {"-f", "", "GET /icons/.%2e/.%2e/.%2e/.%2e/etc/passwd"},
	"lighttpd": {
		"-f", "\nserver.modules += (\"mod_alias\")\n$HTTP[\"url\"] =~ \"^/.audit\" { alias.url = (\"/.audit\" => \"/etc/apt/\") }\n",
		"GET /.audit../passwd",
	},
}

// launch is how production was started, as far as can be told.
type launch struct{ arguments, environment []string }

func splitAtNULs(data []byte) []string {
	return slices.DeleteFunc(strings.Split(string(data), "\x00"), func(word string) bool { return word == "" })
}

// launchOf copies the running master's command line and environment. nginx overwrites both with
// its title, so it and a server that is not running get this command's environment instead.
func launchOf(server *worker.Server) launch {
	started := launch{[]string{recipes[server.Name].configFlag, server.ConfigFile}, os.Environ()}
	master, err := server.Master()
	if err != nil {
		return started
	}
	defer master.Close()
	if server.Name == "nginx" {
		// It may have found libhp through its environment.
		maps, _ := os.ReadFile(master.Path("maps"))
		if folder := libraryFolder.FindSubmatch(maps); folder != nil {
			started.environment = append(started.environment, "LD_LIBRARY_PATH="+string(folder[1]))
		}
		return started
	}
	line, _ := os.ReadFile(master.Path("cmdline"))
	environment, _ := os.ReadFile(master.Path("environ"))
	if arguments := splitAtNULs(line); len(arguments) > 0 {
		started = launch{arguments[1:], slices.DeleteFunc(splitAtNULs(environment), aboutOneRun.MatchString)}
	}
	return started
}

// start runs the copy, and returns its listening addresses once a worker has introduced itself.
func (a *audit) start(ctx context.Context, box *sandbox.Sandbox) (addresses []netip.AddrPort, err error) {
	if err := box.Inside(func() error {
		// Production's pid file would make the copy think that it is already running.
		os.Remove(a.server.PIDFile)
		return errors.Join(resolveNames(a.statements), appendTo(a.server.ConfigFile, recipes[a.server.Name].addition))
	}); err != nil {
		return nil, err
	}
	log, err := linux.Memfd("server-log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	command := exec.Command(a.server.Executable, a.launch.arguments...)
	command.Env = append(slices.Clone(a.launch.environment), "HP_SOCKET="+a.settings.Socket, "HP_TIMEOUT_MS=10000")
	command.Dir, command.Stdout, command.Stderr = "/", log, log
	if err := box.Start(command); err != nil {
		return nil, err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		// One that turns into a daemon ends here without an error.
		if err := command.Wait(); err != nil {
			fail(err)
		}
	}()

	if err := a.await(ctx, max(startTimeout, a.settings.Deadlines.ContainerStart.Duration), func() bool {
		status, _ := a.admin().Status()
		for _, each := range status.Problems {
			if !each.Warning {
				fail(errors.New(each.String()))
			}
		}
		return status.Workers > 0
	}); err != nil {
		return nil, fmt.Errorf("no honey-patched worker came up in the scratch copy of %s: %w%s", a.server.Name, err, a.lastWords(log))
	}
	err = box.Inside(func() error {
		addresses = listeningAddresses()
		return nil
	})
	return addresses, err
}

// lastWords returns the end of the copy's output. An error can quote the configuration.
func (a *audit) lastWords(log *os.File) string {
	text, _ := io.ReadAll(io.NewSectionReader(log, 0, 1<<20))
	for _, credential := range a.credentials {
		text = bytes.ReplaceAll(text, []byte(credential.Real), []byte("(a credential)"))
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return "\n" + strings.Join(lines[max(0, len(lines)-5):], "\n")
}
