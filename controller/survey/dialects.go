package survey

import (
	"os"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/serverconf"
)

// dialect is where Debian puts one server, and what that server calls things.
type dialect struct {
	executable string
	writable   []string
	// process finds the pid file and the workers' user.
	process func(all statements, configFile string) (pidFile, user string)

	names, keys, roots, aliases, backends, trusted []string
	// trustedLists are the directives that name a file of trusted proxies.
	trustedLists []string
	// scratch are the directives that name more folders to write in.
	scratch []string
	// restricts reports whether a directive keeps some visitors from some files.
	restricts func(statements) bool
	// clientFrom names the header that gives the client's address, or proxyProtocol, or nothing.
	clientFrom func(statements) string
	// kernelTLS says how to switch kernel TLS off, if it may be on.
	kernelTLS func(statements) string
}

const proxyProtocol = "proxy_protocol"

// kernelTLSBy is for a server that has it off unless this directive asks OpenSSL for it.
func kernelTLSBy(directive string) func(statements) string {
	return func(all statements) string {
		if slices.Contains(all.words(strings.ToLower(directive)), "KTLS") {
			return "remove `" + directive + " Options KTLS`"
		}
		return ""
	}
}

var dialects = map[string]dialect{
	"nginx": {
		executable: "/usr/sbin/nginx", writable: []string{"/var/lib/nginx"},
		process: func(all statements, _ string) (string, string) {
			return all.last("pid", "/run/nginx.pid"), all.last("user", "nobody")
		},
		names: []string{"server_name"}, keys: []string{"ssl_certificate_key"}, roots: []string{"root"}, aliases: []string{"alias"},
		backends: []string{"proxy_pass", "fastcgi_pass"}, trusted: []string{"set_real_ip_from"},
		scratch: []string{"proxy_cache_path", "fastcgi_cache_path", "client_body_temp_path", "proxy_temp_path", "fastcgi_temp_path"},
		restricts: func(all statements) bool {
			return has(all.words("auth_basic", "auth_request", "ssl_verify_client", "secure_link", "allow"), "off") ||
				slices.ContainsFunc(all, func(each serverconf.Statement) bool { return each.Words[0] == "internal" })
		},
		clientFrom: func(all statements) string {
			if len(all.words("set_real_ip_from")) == 0 {
				return ""
			}
			return all.last("real_ip_header", "X-Real-IP")
		},
		kernelTLS: kernelTLSBy("ssl_conf_command"),
	},
	"apache": {
		executable: "/usr/sbin/apache2", writable: []string{"/run/apache2"}, process: apacheProcess,
		names: []string{"servername", "serveralias"}, keys: []string{"sslcertificatekeyfile"},
		roots: []string{"documentroot"}, aliases: []string{"alias"}, backends: []string{"proxypass", "sethandler"},
		trusted:      []string{"remoteiptrustedproxy", "remoteipinternalproxy"},
		trustedLists: []string{"remoteiptrustedproxylist", "remoteipinternalproxylist"},
		restricts:    func(all statements) bool { return has(all.words("authtype", "sslverifyclient"), "none") },
		clientFrom: func(all statements) string {
			if strings.EqualFold(all.last("remoteipproxyprotocol", ""), "on") {
				return proxyProtocol
			}
			return all.last("remoteipheader", "")
		},
		kernelTLS: kernelTLSBy("SSLOpenSSLConfCmd"),
	},
	"lighttpd": {
		executable: "/usr/sbin/lighttpd", writable: []string{"/var/cache/lighttpd/uploads"},
		process: func(all statements, _ string) (string, string) {
			return all.last("server.pid-file", "/run/lighttpd.pid"), all.last("server.username", "www-data")
		},
		names: []string{"$http"}, keys: []string{"ssl.privkey", "ssl.pemfile"},
		roots: []string{"server.document-root"}, aliases: []string{"alias.url"}, trusted: []string{"extforward.forwarder"},
		scratch: []string{"server.upload-dirs"},
		restricts: func(all statements) bool {
			return slices.ContainsFunc(all, func(each serverconf.Statement) bool {
				return each.Words[0] == "auth.require" || each.Words[0] == "ssl.verifyclient.activate"
			})
		},
		clientFrom: func(all statements) string {
			if all.last("extforward.hap-proxy", "") == "enable" {
				return proxyProtocol
			} else if len(all.words("extforward.forwarder")) == 0 {
				return ""
			}
			return all.last("extforward.headers", "X-Forwarded-For")
		},
		kernelTLS: func(all statements) string {
			if len(all.words("ssl.pemfile")) == 0 || strings.Contains(strings.Join(all.words("ssl.openssl.ssl-conf-cmd"), " "), "-KTLS") {
				return ""
			}
			return `add "Options" => "-KTLS" to ssl.openssl.ssl-conf-cmd`
		},
	},
}

// has reports whether there is any word but the one that switches a feature off.
func has(words []string, off string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return !strings.EqualFold(word, off) })
}

var exported = regexp.MustCompile(`(?m)^\s*export\s+(\w+)=["']?([^"'\s]*)`)

// apacheProcess looks variables up in Debian's envvars file, beside the configuration.
func apacheProcess(all statements, configFile string) (pidFile, user string) {
	variables := map[string]string{}
	expand := func(text string) string { return os.Expand(text, func(name string) string { return variables[name] }) }
	text, _ := serverconf.ReadFile(configFile[:strings.LastIndexByte(configFile, '/')+1] + "envvars")
	for _, match := range exported.FindAllStringSubmatch(string(text), -1) {
		variables[match[1]] = expand(match[2])
	}
	return expand(all.last("pidfile", "/run/apache2/apache2.pid")), expand(all.last("user", "www-data"))
}
