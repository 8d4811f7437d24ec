package production

import (
	"slices"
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

// knownModules are those with which a server's connections may move.
func knownModules(server string, accepted []string) []string {
	known := slices.Concat(accepted, coveredOnRealSites[server])
	for _, name := range slices.Concat(CoveredModules[server], coveredInSomeModes[server]) {
		known = append(known, "mod_"+name)
	}
	return known
}
