// Package apache is all that Kipper knows of Apache's HTTP server.
package apache

import (
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

// Kind describes it.
var Kind = &serverconf.Kind{
	Name: "apache", Versions: regexp.MustCompile(`^(1\.3|2\.[024])\.\d\d?$`), ExampleVersion: "2.4.49",
	BannerSetting: "HP_BANNER_VERSION=%s in its environment", ConfigFlag: "-f",
	DumpCommand: dumpCommand, AddStatements: addStatements, AddSites: addSites, Chatter: []string{"AH00558"}, SameRootIsSameSite: true,
	Modules: serverconf.Modules{
		Always: strings.Fields(`access_compat alias auth_basic authn_core authn_file authz_core authz_host authz_user autoindex dir env filter
			deflate headers mime negotiation proxy proxy_fcgi proxy_http remoteip reqtimeout rewrite setenvif socache_shmcb ssl status`),
		Own:       "mod_kipper",
		Sometimes: []string{"mpm_event", "mpm_worker", "mpm_prefork", "cgi", "cgid", "http2"},
		// PHP's is named with its version, which is one for each Debian release.
		OnRealSites: []string{"libphp8.2", "libphp8.4", "mod_expires", "mod_security2", "mod_unique_id"},
	},
	Literals: serverconf.Literals{
		InStatement: findLiterals, KeepsEscapes: true, Variable: regexp.MustCompile(`\$\{[^}]*\}|%\{[^}]*\}[es]?|[$%]\d|%[%tDlib]`),
		WithPatterns: regexp.MustCompile(`^(if|elseif|location(match)?|rewrite(rule|cond)|setenvif(nocase|expr)?|require|header)$`),
		Routing: strings.Fields(`alias location listen documentroot scriptalias directory directoryindex files filesmatch
			proxypass sethandler virtualhost`),
	},
	Setup: serverconf.Setup{
		Executable: "/usr/sbin/apache2", ConfigFile: "/etc/apache2/apache2.conf", Writable: []string{"/run/apache2"},
		PIDDirective: "PidFile", PIDFile: "/run/apache2/apache2.pid", UserDirective: "User", User: "www-data",
		Keys: []string{"sslcertificatekeyfile"}, Trusted: []string{"remoteiptrustedproxy", "remoteipinternalproxy"},
		TrustedLists: []string{"remoteiptrustedproxylist", "remoteipinternalproxylist"},
		ClientFrom:   clientFrom, KernelTLS: serverconf.KernelTLSBy("SSLOpenSSLConfCmd"),
	},
	Audit: serverconf.Audit{Trigger: "GET /icons/.%2e/.%2e/.%2e/.%2e/etc/passwd", Paths: []string{"Location", "ProxyPass", "ScriptAlias", "Alias"}},
	Demo: serverconf.Demo{
		Program: "sbin/apache2", Arguments: []string{"-f", "CONFIG", "-DFOREGROUND"},
		Variants: []string{"worker", "prefork", "cgi", "h2", "module"}, Headline: "CVE-2021-41773",
	},
	Tree: serverconf.Tree{Landmark: "include/httpd.h", HandlesRequests: regexp.MustCompile(`^(server|modules)/`)},
}

func clientFrom(all serverconf.Statements) string {
	if strings.EqualFold(all.Last("remoteipproxyprotocol", ""), "on") {
		return serverconf.ProxyProtocol
	}
	return all.Last("remoteipheader", "")
}

var (
	rewriteVariable = regexp.MustCompile(`(?i)[\[,](?:E|env|CO|cookie)=([^:,\]]+):([^,\]]*)`)
	// Such as %{HTTP:X-Key} == 'value', or req('X-Key') =~ /pattern/.
	expressionTest = regexp.MustCompile(`(?:%\{([^}]+)\}|\w+\(['"]([^'"]+)['"]\))` +
		`\s*(?:[!=]?=|-?eq|-?ne|(?:[!=]~))\s*(?:'([^']*)'|"([^"]*)"|m?[/#](.*?)[/#])`)
)

func findLiterals(judge serverconf.Judge, statement *serverconf.Statement) bool {
	for _, test := range expressionTest.FindAllStringSubmatch(strings.Join(statement.Words, " "), -1) {
		judge.Comparison(test[1]+test[2], test[3]+test[4]+test[5], test[5] != "")
	}
	switch words := statement.Words; {
	case len(words) < 3:
		return false
	case statement.Is("SetEnv", "Define", "php_value", "php_admin_value"):
		judge.Named(words[1], words[2])
	case statement.Is("ProxyFCGISetEnvIf"):
		judge.Named(words[2], statement.Word(3))
	case statement.Is("Use"):
		for _, argument := range words[2:] {
			judge.Named("", argument)
		}
	case statement.Is("Header", "RequestHeader"):
		header(judge, statement)
	case statement.Is("SetEnvIf", "SetEnvIfNoCase"):
		judge.Comparison(words[1], words[2], true)
		assignments(judge, words[3:])
	case statement.Is("BrowserMatch", "BrowserMatchNoCase", "SetEnvIfExpr"):
		judge.AnyWord(words[1])
		assignments(judge, words[2:])
	case statement.Is("RewriteCond") && !strings.EqualFold(words[1], "expr"):
		value, isText := strings.CutPrefix(strings.TrimPrefix(words[2], "!"), "=")
		judge.Comparison(words[1], strings.Trim(value, `"`), !isText)
	case statement.Is("RewriteRule"):
		for _, flag := range rewriteVariable.FindAllStringSubmatch(statement.Last(), -1) {
			judge.Named(flag[1], flag[2])
		}
		return false
	default:
		return false
	}
	return true
}

func assignments(judge serverconf.Judge, words []string) {
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		judge.Named(name, value)
	}
}

// header reads [CONDITION] ACTION NAME [[PATTERN] VALUE] [WHEN].
func header(judge serverconf.Judge, statement *serverconf.Statement) {
	words := statement.Words[1:]
	if strings.EqualFold(words[0], "always") || strings.EqualFold(words[0], "onsuccess") {
		words = words[1:]
	}
	if len(words) > 3 && strings.HasPrefix(strings.ToLower(words[0]), "edit") {
		judge.AnyWord(words[2])
		words = slices.Concat(words[:2], words[3:])
	}
	if len(words) < 3 || strings.EqualFold(words[0], "unset") {
		return
	}
	if value := strings.TrimPrefix(words[2], "expr="); statement.Is("Header") {
		judge.ResponseHeader(words[1], value)
	} else {
		judge.Named(words[1], value)
	}
}
