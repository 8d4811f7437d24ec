package worker

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"kipper/controller/common/wire"
)

// moduleFile matches a library that is named like a module, or that lies in a folder of modules.
var moduleFile = regexp.MustCompile(`(?m)/(?:(?:modules|lighttpd)/([^/\n]+?)|((?:mod_|ngx_|ndk_|libphp)[^/\n]*?))\.so[^/\n]*$`)

// UnacceptedModules names the worker's dynamic modules that are neither covered nor accepted.
func (w *Worker) UnacceptedModules(hello *wire.Hello) ([]string, error) {
	if hello.GetCurrentAdapter() {
		return w.Server.unknown(hello.Modules), nil
	}
	maps, err := os.ReadFile(w.Path("maps"))
	if err == nil && len(maps) == 0 {
		err = errors.New("the worker has ended")
	}
	if err != nil {
		return nil, fmt.Errorf("the worker's modules cannot be listed: %w", err)
	}
	return w.Server.UnacceptedIn(maps), nil
}

// UnacceptedIn does the same from a process's maps, for a server that has not listed its modules.
func (s *Server) UnacceptedIn(maps []byte) []string {
	var loaded []string
	for _, match := range moduleFile.FindAllSubmatch(maps, -1) {
		loaded = append(loaded, string(match[1])+string(match[2]))
	}
	return s.unknown(loaded)
}

func (s *Server) unknown(loaded []string) []string {
	names := slices.Compact(slices.Sorted(slices.Values(loaded)))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(s.KnownModules, name) })
}
