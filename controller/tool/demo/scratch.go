// Package demo runs a scratch site, its server and a controller, apart from any that the host has.
package demo

import (
	"crypto/rand"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"kipper/controller/common/config"
	"kipper/controller/common/paths"
	"kipper/controller/common/serverconf"
	"kipper/controller/task/production"
)

// Not under /tmp, which systemd's PrivateTmp hides, and no deeper than usual probes climb.
const parentDir = "/srv"

//go:embed sites
var sites embed.FS

// Options choose the server and how it runs.
type Options struct {
	Server string
	// Variants are those of the server's that are wanted, in place of its defaults.
	Variants []string
	Stock    bool
	// Addresses are those to listen on. The default is loopback.
	Addresses []netip.Addr
	KeyType   string
	// Persona is the version to pose as, in the banner too.
	Persona string
	// Include is more configuration for the server, and Settings more for the controller.
	Include    string
	Settings   []string
	KeepImages string
	Unredacted bool
}

// Scratch is a folder with all that the server needs. Templates under sites/ see its fields.
type Scratch struct {
	Options
	Dir                                        string
	HTTPPort, HTTPSPort, BackendPort, FCGIPort uint16
	// Secret stands for real credentials. Like all real data here, it holds "REAL-SECRET".
	Secret string

	kind   *serverconf.Kind
	server *production.Server
}

// Has reports whether a variant is wanted.
func (s *Scratch) Has(variant string) bool { return slices.Contains(s.Variants, variant) }

// CoveredModules are loaded in every mode, so that the tests do cover them.
func (s *Scratch) CoveredModules() []string { return s.kind.Modules.Always }

// Listen returns each address with the port.
func (s *Scratch) Listen(port uint16) (endpoints []netip.AddrPort) {
	for _, address := range s.Addresses {
		endpoints = append(endpoints, netip.AddrPortFrom(address, port))
	}
	return endpoints
}

// Path names a file of the site.
func (s *Scratch) Path(name string) string { return filepath.Join(s.Dir, name) }

// ConfigPath is the controller's configuration.
func (s *Scratch) ConfigPath() string { return s.Path("conf/controller.toml") }

func newScratch(options Options) (*Scratch, error) {
	kind, err := kindOf(options)
	if err != nil {
		return nil, err
	}
	if err := config.CheckPersona(options.Server, options.Persona); err != nil {
		return nil, err
	}
	if len(options.Addresses) == 0 {
		options.Addresses = []netip.Addr{netip.MustParseAddr("127.0.0.1")}
		if listener, err := net.Listen("tcp6", "[::1]:0"); err == nil {
			listener.Close()
			options.Addresses = append(options.Addresses, netip.IPv6Loopback())
		}
	}
	scratch := &Scratch{Options: options, kind: kind, Secret: "REAL-SECRET-" + rand.Text()}
	if scratch.server, err = production.Resolve(config.Server{Name: options.Server, User: "www-data"}); err != nil {
		return nil, err
	}
	if scratch.Dir, err = os.MkdirTemp(parentDir, "site-"); err != nil {
		return nil, err
	}
	return scratch, os.Chmod(scratch.Dir, 0o755)
}

// pickPorts finds two ports that are free on every address.
func (s *Scratch) pickPorts() error {
	var ports []uint16
	var lastErr error
	for try := 0; len(ports) < 2 && try < 20; try++ {
		var port uint16
		for _, address := range s.Addresses {
			var listener net.Listener
			if listener, lastErr = net.Listen("tcp", netip.AddrPortFrom(address, port).String()); lastErr != nil {
				break
			}
			defer listener.Close()
			port = listener.Addr().(*net.TCPAddr).AddrPort().Port()
		}
		if lastErr == nil {
			ports = append(ports, port)
		}
	}
	if len(ports) < 2 {
		return fmt.Errorf("no port is free: %w", lastErr)
	}
	s.HTTPPort, s.HTTPSPort = ports[0], ports[1]
	return nil
}

func (s *Scratch) write() error {
	build := paths.Lib("kipper/servers/" + s.Server)
	if s.Stock || s.Has(withModule) {
		build += "-stock"
	}
	// A copy, because the checkout may lie where the server's user or namespace cannot see it.
	if err := os.CopyFS(s.Dir, os.DirFS(build)); err != nil {
		return fmt.Errorf("%s is not built: %w\nhint: run `sudo make`", s.Server, err)
	}
	libraries := map[string]string{"lib/libhp.so.1": "libhp.so.1"}
	if module := s.kind.Modules.Own + ".so"; s.Has(withModule) {
		libraries["modules/"+module] = filepath.Join("kipper/modules", s.Server, module)
	}
	for name, built := range libraries {
		library, err := os.ReadFile(paths.Lib(built))
		if err != nil {
			return err
		}
		if err := s.writeFile(name, library, 0o644); err != nil {
			return err
		}
	}
	if err := s.pickPorts(); err != nil {
		return err
	}
	for _, folder := range [][2]string{{"common", "."}, {s.Server, "."}, {"real", "."}, {"honey", filepath.Join("honey", s.Dir)}} {
		if err := s.render(folder[0], folder[1]); err != nil {
			return err
		}
	}
	for _, dir := range []string{"logs", "run", "tmp", "cache", "www/dav", "conf/traps"} {
		if err := os.MkdirAll(s.Path(dir), 0o755); err != nil {
			return err
		}
	}
	for _, dir := range []string{"tmp", "cache", "logs", "www/dav"} {
		if err := os.Chown(s.Path(dir), s.server.UID, s.server.GID); err != nil {
			return err
		}
	}
	return s.writeKey()
}

func (s *Scratch) writeFile(name string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(s.Path(name)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(s.Path(name), content, mode)
}

// render fills in each template of a folder under sites/, and writes it under the site's `to`.
func (s *Scratch) render(from, to string) error {
	root := "sites/" + from
	return fs.WalkDir(sites, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		source, err := sites.ReadFile(path)
		if err != nil {
			return err
		}
		parsed, err := template.New(path).Parse(string(source))
		if err != nil {
			return err
		}
		var text strings.Builder
		if err := parsed.Execute(&text, s); err != nil {
			return err
		}
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(text.String(), "#!") {
			mode = 0o755
		}
		return s.writeFile(filepath.Join(to, strings.TrimPrefix(path, root)), []byte(text.String()), mode)
	})
}
