package production

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/linux"
	"kipper/controller/common/paths"
	"kipper/controller/common/serverconf"
	"kipper/controller/common/serverhost"
	"kipper/controller/common/webserver"
)

var (
	libraryFolder = regexp.MustCompile(` (/.*)/libhp\.so`)
	// These variables name descriptors and processes of production's own.
	aboutOneRun = regexp.MustCompile(`^(LISTEN_|LIGHTTPD_|NOTIFY_SOCKET=)`)
)

func splitAtNULs(path string) []string {
	data, _ := os.ReadFile(path)
	return slices.DeleteFunc(strings.Split(string(data), "\x00"), func(word string) bool { return word == "" })
}

// PlainEnvironment is enough to run a server's program.
func PlainEnvironment() []string {
	return []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LD_LIBRARY_PATH=" + filepath.Dir(paths.Lib("libhp.so.1"))}
}

// LaunchOf is how a master was started. One that has overwritten its environment gets a plain one.
func (s *Server) LaunchOf(master *linux.Process) serverconf.Launch {
	launch := serverconf.Launch{Arguments: splitAtNULs(master.Path("cmdline"))}
	if !s.Kind().OverwritesArguments {
		launch.Environment = slices.DeleteFunc(splitAtNULs(master.Path("environ")), aboutOneRun.MatchString)
		return launch
	}
	launch.Environment = PlainEnvironment()
	maps, _ := os.ReadFile(master.Path("maps"))
	if folder := libraryFolder.FindSubmatch(maps); folder != nil {
		launch.Environment = append(launch.Environment, "LD_LIBRARY_PATH="+string(folder[1]))
	}
	return launch
}

// ReadConfig has the server's program read its configuration, as the running master would.
func (s *Server) ReadConfig() (*serverconf.Config, error) {
	plain := serverconf.Launch{Identity: serverconf.Identity{Environment: PlainEnvironment()}}
	source := serverconf.Source{
		Server: s.Kind(), Executable: s.Executable, File: s.ConfigFile,
		Home: serverhost.Host(s.Container), Launches: []serverconf.Launch{plain},
	}
	master, err := s.Master()
	if err != nil || os.Geteuid() != 0 {
		return serverconf.Read(source)
	}
	defer master.Close()
	launch := s.LaunchOf(master)
	status, err := master.Status()
	if err != nil {
		return serverconf.Read(source)
	}
	if status.Number("Uid") != 0 {
		// A master that has given up root could have been made to rewrite its environment, so root never runs with that.
		launch.UID, launch.GID = s.UID, s.GID
		source.Launches = append(source.Launches, launch)
		return serverconf.Read(source)
	}
	if launch.Root, err = os.Open(master.Path("root")); err == nil {
		defer launch.Root.Close()
		source.Launches = []serverconf.Launch{launch}
	}
	return serverconf.Read(source)
}

// knownModules are those with which a server's connections may move.
func knownModules(server string, accepted []string) []string {
	kind, _ := webserver.Named(server)
	known := slices.Concat(accepted, kind.Modules.OnRealSites, []string{kind.Modules.Own})
	for _, name := range slices.Concat(kind.Modules.Always, kind.Modules.Sometimes) {
		known = append(known, "mod_"+name)
	}
	return known
}
