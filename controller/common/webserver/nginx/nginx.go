// Package nginx is all that Kipper knows of nginx.
package nginx

import (
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

// Kind describes it.
var Kind = &serverconf.Kind{
	Name: "nginx", Versions: regexp.MustCompile(`^(0\.[1-9]|1\.\d\d?)\.\d\d?$`), ExampleVersion: "1.4.0",
	BannerSetting: "HP_BANNER_VERSION=%s in its environment", ConfigFlag: "-c", OverwritesArguments: true,
	DumpCommand: dumpCommand, AddStatements: addStatements, AddSites: addSites, KeysBesideConfig: true,
	Reread:  reread,
	Chatter: []string{"nginx version", "built ", "TLS SNI", "configure arg", "nginx: configuration file"},
	Modules: serverconf.Modules{Own: "ngx_http_kipper_module", OnRealSites: strings.Fields(`ngx_http_auth_pam_module ngx_http_dav_ext_module ngx_http_echo_module
		ngx_http_geoip2_module ngx_http_subs_filter_module ngx_http_upstream_fair_module ngx_stream_geoip2_module ngx_stream_module`)},
	Literals: serverconf.Literals{
		InStatement: findLiterals, InTable: tableLiterals,
		Variable: regexp.MustCompile(`\$\{\w+\}|\$\w+`), WithPatterns: regexp.MustCompile(`^(if|location|rewrite)$`),
		Routing: strings.Fields("root alias index try_files location error_page listen upstream server proxy_pass fastcgi_pass"),
	},
	Setup: serverconf.Setup{
		Executable: "/usr/sbin/nginx", ConfigFile: "/etc/nginx/nginx.conf", Writable: []string{"/var/lib/nginx"},
		PIDDirective: "pid", PIDFile: "/run/nginx.pid", UserDirective: "user", User: "nobody",
		Keys: []string{"ssl_certificate_key"}, Trusted: []string{"set_real_ip_from"},
		Scratch:    []string{"proxy_cache_path", "fastcgi_cache_path", "client_body_temp_path", "proxy_temp_path", "fastcgi_temp_path"},
		ClientFrom: clientFrom, KernelTLS: serverconf.KernelTLSBy("ssl_conf_command"),
	},
	Audit: serverconf.Audit{Trigger: "GET PATH\nRange: bytes=-17208,-9223372036854758792", Paths: []string{"location", "alias"}},
	Demo: serverconf.Demo{
		Program: "sbin/nginx", Arguments: []string{"-c", "CONFIG", "-g", "daemon off;"},
		Variants: []string{"one-worker", "module"}, Headline: "CVE-2017-7529",
	},
	Tree: serverconf.Tree{Landmark: "src/core/nginx.c", HandlesRequests: regexp.MustCompile(`^src/http/`), HasHeader: true},
}

func clientFrom(all serverconf.Statements) string {
	if len(all.Words("set_real_ip_from")) == 0 {
		return ""
	}
	return all.Last("real_ip_header", "X-Real-IP")
}

var setter = regexp.MustCompile(`^(?:\w+_set_header|(?:fastcgi|uwsgi|scgi)_param|set|auth_request_set|js_var)$`)

func findLiterals(judge serverconf.Judge, statement *serverconf.Statement) bool {
	switch words := statement.Words; {
	case len(words) < 2:
	case setter.MatchString(words[0]):
		judge.Named(words[1], statement.Word(2))
	case statement.Is("add_header", "add_trailer"):
		judge.ResponseHeader(words[1], statement.Word(2))
	case statement.Is("more_set_headers", "more_set_input_headers"):
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, ":")
			judge.ResponseHeader(name, value)
		}
	case statement.Is("env"):
		name, value, _ := strings.Cut(words[1], "=")
		judge.Named(name, value)
	case statement.Is("proxy_set_body"):
		judge.Named("", words[1])
	case statement.Is("if"):
		test := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return word == "(" || word == ")" })
		if len(test) != 3 {
			return false
		}
		// The closing bracket is a word of its own only after a space or a quote.
		if statement.Last() != ")" {
			test[2] = strings.TrimSuffix(test[2], ")")
		}
		judge.Comparison(test[0], test[2], strings.Contains(test[1], "~"))
	default:
		return false
	}
	return true
}

var mapOptions = []string{"default", "include", "hostnames", "volatile"}

func isLocation(value string) bool {
	return strings.HasPrefix(value, "/") || strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://")
}

// tableLiterals judges a table's two names once, since it can have very many entries.
func tableLiterals(judge serverconf.Judge, table *serverconf.Statement) func(*serverconf.Statement) {
	subject, keysArePlain := judge.Subject(table.Word(1))
	isMap, routes, valuesAreSensitive := table.Words[0] == "map", strings.HasSuffix(subject, "uri"), judge.IsSensitive(table.Last())
	return func(entry *serverconf.Statement) {
		key, value := entry.Words[0], entry.Word(1)
		if table.Words[0] == "types" || key == "include" {
			return
		}
		if isMap && keysArePlain {
			judge.AnyWord(key)
		} else if isMap && !slices.Contains(mapOptions, key) {
			judge.Comparison(table.Word(1), strings.TrimLeft(key, "~*"), strings.HasPrefix(key, "~"))
		}
		// A map from one URL to another is a list of redirects.
		if routes && !valuesAreSensitive && isLocation(value) {
			judge.AnyWord(value)
		} else {
			judge.Literal("", valuesAreSensitive, value)
		}
	}
}
