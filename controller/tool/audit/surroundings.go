package audit

// What a configuration expects to find around it: names, back ends and paths.

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

const maxTargets = 32

var (
	hostPattern   = regexp.MustCompile(`(?:://(?:[^/@]*@)?|^)([A-Za-z][\w.-]*[A-Za-z0-9])(?::\d+|/|$)`)
	portPattern   = regexp.MustCompile(`:(\d{2,5})(?:/|$)|^(\d{2,5})$`)
	socketPattern = regexp.MustCompile(`unix:(/[^:|\s]+)|^(/\S+\.sock(?:et)?)$`)
	pathPattern   = regexp.MustCompile(`^/[\w./-]*$`)
)

func matches(statements serverconf.Statements, pattern *regexp.Regexp) (found []string) {
	for _, statement := range statements {
		if statement.IsEntry {
			continue
		}
		for _, word := range statement.Words {
			if match := pattern.FindStringSubmatch(word); match != nil {
				found = append(found, strings.Join(match[1:], ""))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// siteNames and sitePaths are where marked traffic is sent.
func siteNames(layout *serverconf.Layout) (names []string) {
	for _, site := range layout.Sites {
		names = append(names, site.Names...)
	}
	return serverconf.Unique(append(names[:min(len(names), maxTargets)], "localhost"))
}

func sitePaths(layout *serverconf.Layout) []string {
	words := layout.Statements.Words(layout.Server.Audit.Paths...)
	paths := slices.DeleteFunc(words, func(word string) bool { return !pathPattern.MatchString(word) })
	return serverconf.Unique(append([]string{"/"}, paths[:min(len(paths), maxTargets)]...))
}

// appendTo adds text to a file of the sandbox's. Call it inside.
func appendTo(path, text string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// resolveNames makes every word that could be a host name resolve, as there is no DNS.
func resolveNames(statements serverconf.Statements) error {
	var lines strings.Builder
	for _, name := range matches(statements, hostPattern) {
		if name != "localhost" {
			fmt.Fprintln(&lines, "198.18.0.2", name)
		}
	}
	return appendTo("/etc/hosts", "\n"+lines.String())
}

// startBackends listens on each port and socket that the configuration names and the server has
// left free. Call it inside. The stand-ins speak HTTP and FastCGI, and answer with the marker.
func startBackends(statements serverconf.Statements, marker string) (listeners []net.Listener) {
	listen := func(network, address string) {
		if listener, err := net.Listen(network, address); err == nil {
			listeners = append(listeners, listener)
			go serveBackend(listener, marker)
		}
	}
	for _, port := range append(matches(statements, portPattern), "80") {
		listen("tcp", ":"+port)
	}
	for _, path := range matches(statements, socketPattern) {
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.Remove(path)
		listen("unix", path)
		_ = os.Chmod(path, 0o666)
	}
	for _, listener := range listeners {
		// Closing happens outside the sandbox, where the path is production's.
		if unix, isUnix := listener.(*net.UnixListener); isUnix {
			unix.SetUnlinkOnClose(false)
		}
	}
	return listeners
}

// single is a listener that yields one connection, whose first bytes have been looked at.
type single struct {
	net.Conn
	input    *bufio.Reader
	accepted bool
}

type peeked struct {
	net.Conn
	input io.Reader
}

func (p peeked) Read(buffer []byte) (int, error) { return p.input.Read(buffer) }

func (s *single) Accept() (net.Conn, error) {
	if s.accepted {
		return nil, io.EOF
	}
	s.accepted = true
	return peeked{s.Conn, s.input}, nil
}
func (s *single) Close() error   { return nil }
func (s *single) Addr() net.Addr { return s.LocalAddr() }

func serveBackend(listener net.Listener, marker string) {
	handler := http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		response.Header().Set("Set-Cookie", "id="+marker)
		fmt.Fprintln(response, marker)
	})
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			const fastCGIVersion = 1
			one := &single{Conn: conn, input: bufio.NewReader(conn)}
			if first, _ := one.input.Peek(1); len(first) == 1 && first[0] == fastCGIVersion {
				_ = fcgi.Serve(one, handler)
			} else {
				_ = http.Serve(one, handler)
			}
		}()
	}
}
