package worker

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"

	"kipper/controller/wire"
)

// CoveredModules are the modules that the demo sites load, and so the leak tests cover. One that is in
// no list here could share memory between clients in a way that its server's adapter does not know.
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

// coveredOnRealSites are Debian's own builds, which the leak tests load into the sites of tests/sites.
// PHP's is named with its version, which is one for each Debian release.
var coveredOnRealSites = map[string][]string{
	"apache": {"libphp8.2", "libphp8.4", "mod_expires", "mod_security2", "mod_unique_id"},
	"nginx": {
		"ngx_http_auth_pam_module", "ngx_http_dav_ext_module", "ngx_http_echo_module", "ngx_http_geoip2_module",
		"ngx_http_subs_filter_module", "ngx_http_upstream_fair_module", "ngx_stream_geoip2_module", "ngx_stream_module",
	},
}

// moduleFile matches a library that is named like a module, or that lies in a folder of modules.
var moduleFile = regexp.MustCompile(`(?m)/(?:(?:modules|lighttpd)/([^/\n]+?)|((?:mod_|ngx_|ndk_|libphp)[^/\n]*?))\.so[^/\n]*$`)

// UnacceptedModules names the worker's dynamic modules that are neither covered nor accepted.
func (w *Worker) UnacceptedModules(hello *wire.Hello) ([]string, error) {
	if hello.GetCurrentAdapter() {
		return uncovered(w.Server.Name, hello.Modules, w.Server.AcceptModules), nil
	}
	maps, err := os.ReadFile(w.Path("maps"))
	if err == nil && len(maps) == 0 {
		err = errors.New("the worker has ended")
	}
	if err != nil {
		return nil, fmt.Errorf("the worker's modules cannot be listed: %w", err)
	}
	return UncoveredModules(w.Server.Name, maps, w.Server.AcceptModules), nil
}

// UncoveredModules does the same from a process's maps, for a server that has not listed its modules.
func UncoveredModules(server string, maps []byte, accepted []string) []string {
	var loaded []string
	for _, match := range moduleFile.FindAllSubmatch(maps, -1) {
		loaded = append(loaded, string(match[1])+string(match[2]))
	}
	return uncovered(server, loaded, accepted)
}

func uncovered(server string, loaded, accepted []string) (names []string) {
	known := slices.Concat(accepted, coveredOnRealSites[server])
	for _, name := range slices.Concat(CoveredModules[server], coveredInSomeModes[server]) {
		known = append(known, "mod_"+name)
	}
	for _, name := range loaded {
		if !slices.Contains(known, name) {
			names, known = append(names, name), append(known, name)
		}
	}
	slices.Sort(names)
	return names
}
