package setup

import (
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

type statements = serverconf.Statements

// dialect is where Debian puts one server, and what that server calls things.
type dialect struct {
	executable, pidFile, user string
	writable                  []string

	pidDirective, userDirective string
	keys, trusted               []string
	// trustedLists are the directives that name a file of trusted proxies.
	trustedLists []string
	// scratch are the directives that name more folders to write in.
	scratch []string
	// clientFrom names the header that gives the client's address, or proxyProtocol, or nothing.
	clientFrom func(statements) string
	// kernelTLS says how to switch kernel TLS off, if it may be on.
	kernelTLS func(statements) string
}

const proxyProtocol = "proxy_protocol"

// kernelTLSBy is for a server that has it off unless this directive asks OpenSSL for it.
func kernelTLSBy(directive string) func(statements) string {
	return func(all statements) string {
		if slices.Contains(all.Words(directive), "KTLS") {
			return "remove `" + directive + " Options KTLS`"
		}
		return ""
	}
}

var dialects = map[string]dialect{
	"nginx": {
		executable: "/usr/sbin/nginx", writable: []string{"/var/lib/nginx"},
		pidDirective: "pid", pidFile: "/run/nginx.pid", userDirective: "user", user: "nobody",
		keys: []string{"ssl_certificate_key"}, trusted: []string{"set_real_ip_from"},
		scratch: []string{"proxy_cache_path", "fastcgi_cache_path", "client_body_temp_path", "proxy_temp_path", "fastcgi_temp_path"},
		clientFrom: func(all statements) string {
			if len(all.Words("set_real_ip_from")) == 0 {
				return ""
			}
			return all.Last("real_ip_header", "X-Real-IP")
		},
		kernelTLS: kernelTLSBy("ssl_conf_command"),
	},
	"apache": {
		executable: "/usr/sbin/apache2", writable: []string{"/run/apache2"},
		pidDirective: "PidFile", pidFile: "/run/apache2/apache2.pid", userDirective: "User", user: "www-data",
		keys:         []string{"sslcertificatekeyfile"},
		trusted:      []string{"remoteiptrustedproxy", "remoteipinternalproxy"},
		trustedLists: []string{"remoteiptrustedproxylist", "remoteipinternalproxylist"},
		clientFrom: func(all statements) string {
			if strings.EqualFold(all.Last("remoteipproxyprotocol", ""), "on") {
				return proxyProtocol
			}
			return all.Last("remoteipheader", "")
		},
		kernelTLS: kernelTLSBy("SSLOpenSSLConfCmd"),
	},
	"lighttpd": {
		executable: "/usr/sbin/lighttpd", writable: []string{"/var/cache/lighttpd/uploads"},
		pidDirective: "server.pid-file", pidFile: "/run/lighttpd.pid", userDirective: "server.username", user: "www-data",
		keys: []string{"ssl.privkey", "ssl.pemfile"}, trusted: []string{"extforward.forwarder"},
		scratch: []string{"server.upload-dirs"},
		clientFrom: func(all statements) string {
			if all.Last("extforward.hap-proxy", "") == "enable" {
				return proxyProtocol
			} else if len(all.Words("extforward.forwarder")) == 0 {
				return ""
			}
			return all.Last("extforward.headers", "X-Forwarded-For")
		},
		kernelTLS: func(all statements) string {
			if len(all.Words("ssl.pemfile")) == 0 || strings.Contains(strings.Join(all.Words("ssl.openssl.ssl-conf-cmd"), " "), "-KTLS") {
				return ""
			}
			return `add "Options" => "-KTLS" to ssl.openssl.ssl-conf-cmd`
		},
	},
}
