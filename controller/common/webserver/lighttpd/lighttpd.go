// Package lighttpd is all that Kipper knows of lighttpd.
package lighttpd

import (
	"regexp"
	"strings"
	"time"

	"kipper/controller/common/serverconf"
)

// Kind describes it.
var Kind = &serverconf.Kind{
	Name: "lighttpd", Versions: regexp.MustCompile(`^1\.4\.\d+$`), ExampleVersion: "1.4.34",
	BannerSetting: `server.tag = "lighttpd/%s"`, ConfigFlag: "-f", RemembersSizes: 2 * time.Second,
	DumpCommand: dumpCommand, AddStatements: addStatements, AddSites: addSites, DumpHidesFiles: true, SameRootIsSameSite: true,
	Modules: serverconf.Modules{
		Always: strings.Fields(`indexfile access redirect rewrite setenv alias extforward cgi proxy fastcgi
			dirlisting staticfile openssl accesslog simple_vhost`),
		Sometimes: []string{"h2"},
	},
	Literals: serverconf.Literals{
		InStatement: findLiterals, WithPatterns: regexp.MustCompile(`^\$`),
		Routing: strings.Fields(`server.document-root server.upload-dirs alias.url index-file.names cgi.assign
			proxy.server fastcgi.server $http["url"]`),
	},
	Setup: serverconf.Setup{
		Executable: "/usr/sbin/lighttpd", ConfigFile: "/etc/lighttpd/lighttpd.conf", Writable: []string{"/var/cache/lighttpd/uploads"},
		PIDDirective: "server.pid-file", PIDFile: "/run/lighttpd.pid", UserDirective: "server.username", User: "www-data",
		Keys: []string{"ssl.privkey", "ssl.pemfile"}, Trusted: []string{"extforward.forwarder"}, Scratch: []string{"server.upload-dirs"},
		ClientFrom: clientFrom, KernelTLS: kernelTLS,
	},
	Audit: serverconf.Audit{
		Addition: "\nserver.modules += (\"mod_alias\")\n$HTTP[\"url\"] =~ \"^/.audit\" { alias.url = (\"/.audit\" => \"/etc/apt/\") }\n",
		Trigger:  "GET /.audit../passwd", Paths: []string{"proxy.server", "fastcgi.server", "alias.url"},
	},
	Demo: serverconf.Demo{
		Program: "sbin/lighttpd", Arguments: []string{"-D", "-f", "CONFIG", "-m", "MODULES"},
		Variants: []string{"workers"}, Headline: "CVE-2018-19052",
	},
	Tree: serverconf.Tree{Landmark: "src/burl.c", HandlesRequests: regexp.MustCompile(`^src/`)},
}

func clientFrom(all serverconf.Statements) string {
	if all.Last("extforward.hap-proxy", "") == "enable" {
		return serverconf.ProxyProtocol
	} else if len(all.Words("extforward.forwarder")) == 0 {
		return ""
	}
	return all.Last("extforward.headers", "X-Forwarded-For")
}

func kernelTLS(all serverconf.Statements) string {
	if len(all.Words("ssl.pemfile")) == 0 || strings.Contains(strings.Join(all.Words("ssl.openssl.ssl-conf-cmd"), " "), "-KTLS") {
		return ""
	}
	return `add "Options" => "-KTLS" to ssl.openssl.ssl-conf-cmd`
}

func findLiterals(judge serverconf.Judge, statement *serverconf.Statement) bool {
	_, isPlain := judge.Subject(statement.Words[0])
	switch words := statement.Words; {
	case len(words) < 2 || statement.Is("var.CWD", "var.PID", "mimetype.assign"):
	case strings.HasPrefix(words[0], "$") && len(words) == 3 && !isPlain:
		judge.Comparison(words[0], words[2], strings.Contains(words[1], "~"))
	case strings.HasSuffix(words[0], "-response-header") && len(words) == 3:
		judge.ResponseHeader(words[1], words[2])
	case len(words) == 3 && (strings.HasPrefix(words[0], "setenv.") || (statement.Block != nil && statement.Block.Word(1) == "bin-environment")):
		judge.Named(words[1], words[2])
	case strings.HasPrefix(words[0], "var."):
		judge.Named(words[len(words)-2], statement.Last())
	default:
		return false
	}
	return true
}
