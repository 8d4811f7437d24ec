package worker

import (
	"os"
	"regexp"
	"slices"
)

// CoveredModules are the modules that the demo sites load, and so the leak tests cover. Any other
// could share memory between clients in a way that its server's adapter does not know.
var CoveredModules = map[string][]string{
	"apache": {
		"access_compat", "alias", "auth_basic", "authn_core", "authn_file", "authz_core", "authz_host", "authz_user",
		"autoindex", "dir", "env", "filter", "deflate", "headers", "mime", "negotiation", "proxy", "proxy_fcgi",
		"proxy_http", "remoteip", "reqtimeout", "rewrite", "setenvif", "socache_shmcb", "ssl", "status",
	},
	"lighttpd": {
		"indexfile", "access", "redirect", "rewrite", "setenv", "alias", "extforward", "cgi", "proxy", "fastcgi",
		"dirlisting", "staticfile", "openssl", "accesslog", "simple_vhost",
	},
}

// coveredInSomeModes are loaded by one of the demo's variants, or by the server itself.
var coveredInSomeModes = map[string][]string{
	"apache":   {"mpm_event", "mpm_worker", "mpm_prefork", "cgi", "cgid", "http2"},
	"lighttpd": {"h2"},
}

var moduleFile = regexp.MustCompile(`(?m)/((?:mod_|ngx_|libphp)[^/\s]*)\.so(?: \(deleted\))?$`)

// UnacceptedModules names the worker's dynamic modules that are neither covered nor accepted.
func (w *Worker) UnacceptedModules() []string {
	maps, _ := os.ReadFile(w.Path("maps"))
	return UncoveredModules(w.Server.Name, maps, w.Server.AcceptModules)
}

// UncoveredModules names the modules in a process's maps, less the covered and the accepted ones.
func UncoveredModules(server string, maps []byte, accepted []string) (names []string) {
	known := slices.Clone(accepted)
	for _, name := range slices.Concat(CoveredModules[server], coveredInSomeModes[server]) {
		known = append(known, "mod_"+name)
	}
	for _, match := range moduleFile.FindAllSubmatch(maps, -1) {
		if name := string(match[1]); !slices.Contains(known, name) {
			names, known = append(names, name), append(known, name)
		}
	}
	slices.Sort(names)
	return names
}
