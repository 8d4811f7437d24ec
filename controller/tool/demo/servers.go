package demo

import (
	"fmt"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver"
)

// privateMounts runs the server in a mount namespace like the one that systemd gives it.
const privateMounts = "private-mounts"

// proxyProtocol makes the HTTPS port expect a balancer's PROXY line.
const proxyProtocol = "proxy-protocol"

// withModule runs the stock server, with Kipper's module and a controller.
const withModule = "module"

func kindOf(options Options) (*serverconf.Kind, error) {
	kind, err := webserver.Named(options.Server)
	if err != nil {
		return nil, err
	}
	allowed := append(slices.Clone(kind.Demo.Variants), privateMounts, proxyProtocol)
	for _, variant := range options.Variants {
		if !slices.Contains(allowed, variant) {
			return nil, fmt.Errorf("%s has no variant %q; choose from: %s", options.Server, variant, strings.Join(allowed, ", "))
		}
	}
	return kind, nil
}

// Program is the server's executable.
func (s *Scratch) Program() string { return s.Path(s.kind.Demo.Program) }

func (s *Scratch) serverCommand() []string {
	command := []string{s.Program()}
	places := strings.NewReplacer("CONFIG", s.Path("conf/server.conf"), "MODULES", s.Path("modules"))
	for _, argument := range s.kind.Demo.Arguments {
		command = append(command, places.Replace(argument))
	}
	if s.Has(privateMounts) {
		const script = `mount -t tmpfs tmpfs /tmp && mount -t tmpfs tmpfs /var/tmp &&
			mount --bind -o ro /usr /usr && exec "$@"`
		command = append([]string{"unshare", "--mount", "--uts", "--propagation", "slave", "sh", "-c", script, "sh"}, command...)
	}
	return command
}
