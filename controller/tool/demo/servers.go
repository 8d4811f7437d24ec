package demo

import (
	"fmt"
	"slices"
	"strings"

	"kipper/patches"
)

// privateMounts runs the server in a mount namespace like the one that systemd gives it.
const privateMounts = "private-mounts"

// proxyProtocol makes the HTTPS port expect a balancer's PROXY line.
const proxyProtocol = "proxy-protocol"

// kind is how one of the servers is run.
type kind struct {
	program string
	// arguments keep it in the foreground. CONFIG stands for its configuration file.
	arguments []string
	variants  []string
}

var kinds = map[string]kind{
	"nginx":    {"sbin/nginx", []string{"-c", "CONFIG", "-g", "daemon off;"}, []string{"one-worker"}},
	"apache":   {"sbin/apache2", []string{"-f", "CONFIG", "-DFOREGROUND"}, []string{"worker", "prefork", "cgi", "h2"}},
	"lighttpd": {"sbin/lighttpd", []string{"-D", "-f", "CONFIG", "-m", "MODULES"}, []string{"workers"}},
}

func kindOf(options Options) (kind, error) {
	kind := kinds[options.Server]
	if err := patches.CheckServer(options.Server); err != nil {
		return kind, err
	}
	allowed := append(slices.Clone(kind.variants), privateMounts, proxyProtocol)
	for _, variant := range options.Variants {
		if !slices.Contains(allowed, variant) {
			return kind, fmt.Errorf("%s has no variant %q; choose from: %s", options.Server, variant, strings.Join(allowed, ", "))
		}
	}
	return kind, nil
}

// Program is the server's executable.
func (s *Site) Program() string { return s.Path(s.kind.program) }

func (s *Site) serverCommand() []string {
	command := []string{s.Program()}
	places := strings.NewReplacer("CONFIG", s.Path("conf/server.conf"), "MODULES", s.Path("modules"))
	for _, argument := range s.kind.arguments {
		command = append(command, places.Replace(argument))
	}
	if s.Has(privateMounts) {
		const script = `mount -t tmpfs tmpfs /tmp && mount -t tmpfs tmpfs /var/tmp &&
			mount --bind -o ro /usr /usr && exec "$@"`
		command = append([]string{"unshare", "--mount", "--uts", "--propagation", "slave", "sh", "-c", script, "sh"}, command...)
	}
	return command
}
