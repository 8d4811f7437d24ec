package secrets

// This file knows where each server's directives hold literals.

import (
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
)

// Debian's rules for ModSecurity are public, and full of words that look random or follow "password".
const publicRules = "/usr/share/modsecurity-crs/"

var variables = map[string]*regexp.Regexp{
	"nginx":  regexp.MustCompile(`\$\{\w+\}|\$\w+`),
	"apache": regexp.MustCompile(`\$\{[^}]*\}|%\{[^}]*\}[es]?|[$%]\d|%[%tDlib]`),
}

// configReader finds the values in one configuration's statements.
type configReader struct {
	recogniser
	server string
	// table is the nginx map whose entries are being read. Its two names are judged once for all of them.
	table                                  *serverconf.Statement
	tableRoutes                            bool
	tableKeySensitive, tableValueSensitive bool
}

// read returns a statement's finds, which are valid until the next call, and whether it is one that holds literals.
func (r *configReader) read(statement *serverconf.Statement) (_ []find, holdsLiterals bool) {
	r.finds = r.finds[:0]
	switch {
	case strings.HasPrefix(statement.File, publicRules):
	case statement.IsEntry:
		r.nginxEntry(statement)
	case r.server == "nginx" && r.nginx(statement):
	case r.server == "apache" && r.apache(statement):
	case r.server == "lighttpd" && r.lighttpd(statement):
	default:
		r.otherDirective(statement.Words)
		return r.finds, false
	}
	return r.finds, true
}

// otherDirective is for one that is not known to hold literals. Any word may name the next.
func (r *configReader) otherDirective(words []string) {
	namesSecret := func(name string) bool { return sensitiveName.MatchString(name) && !harmlessName.MatchString(name) }
	// A directive that takes several, such as SessionCryptoPassphrase, names them all.
	namesAll := namesSecret(words[0]) || words[0] == "secure_link_md5"
	for i, word := range words[1:] {
		if (namesAll || namesSecret(words[i])) && len(embedded(word)) == 0 && !strings.HasPrefix(word, "env=") {
			r.credential(word)
		} else {
			r.anyWord(word)
		}
	}
}

func (r *configReader) responseHeader(name, value string) {
	if !publicHeaders[plainName(name)] {
		r.named(name, value)
	}
}

var patternLiteral = regexp.MustCompile(`(?:\\\W|[^\\^$.|?*+()\[\]{}])+`)

// comparison takes what a part of the request is tested against. Of a pattern, that is its runs of plain text.
func (r *configReader) comparison(subject, value string, isPattern bool) {
	switch {
	case plainSubjects[plainName(subject)]:
		r.anyWord(value)
	case !isPattern:
		r.named(subject, value)
	default:
		for _, run := range patternLiteral.FindAllString(characterClass.ReplaceAllString(value, "."), -1) {
			r.named(subject, run)
		}
	}
}

var characterClass = regexp.MustCompile(`\[[^\]]*\]|\{[\d,]*\}|\(\?(?:P?<\w+>|\w*[:)])|\\\w`)

var nginxSetter = regexp.MustCompile(`^(?:\w+_set_header|(?:fastcgi|uwsgi|scgi)_param|set|auth_request_set|js_var)$`)

// nginx reports whether it knows the directive, as do apache and lighttpd.
func (r *configReader) nginx(statement *serverconf.Statement) bool {
	switch words := statement.Words; {
	case len(words) < 2:
	case nginxSetter.MatchString(words[0]):
		r.named(words[1], statement.Word(2))
	case statement.Is("add_header", "add_trailer"):
		r.responseHeader(words[1], statement.Word(2))
	case statement.Is("more_set_headers", "more_set_input_headers"):
		for _, word := range words[1:] {
			name, value, _ := strings.Cut(word, ":")
			r.responseHeader(name, value)
		}
	case statement.Is("env"):
		name, value, _ := strings.Cut(words[1], "=")
		r.named(name, value)
	case statement.Is("proxy_set_body"):
		r.named("", words[1])
	case statement.Is("if"):
		test := slices.DeleteFunc(slices.Clone(words[1:]), func(word string) bool { return word == "(" || word == ")" })
		if len(test) != 3 {
			return false
		}
		// The closing bracket is a word of its own only after a space or a quote.
		if statement.Last() != ")" {
			test[2] = strings.TrimSuffix(test[2], ")")
		}
		r.comparison(test[0], test[2], strings.Contains(test[1], "~"))
	default:
		return false
	}
	return true
}

var mapOptions = wordSet("default include hostnames volatile")

func isLocation(value string) bool {
	return strings.HasPrefix(value, "/") || strings.HasPrefix(value, "http://") || strings.HasPrefix(value, "https://")
}

func (r *configReader) nginxEntry(entry *serverconf.Statement) {
	table, key, value := entry.Block, entry.Words[0], entry.Word(1)
	if table != r.table {
		subject := plainName(table.Word(1))
		r.table, r.tableRoutes = table, strings.HasSuffix(subject, "uri")
		r.tableKeySensitive, r.tableValueSensitive = !plainSubjects[subject], sensitiveName.MatchString(table.Last())
	}
	if table.Words[0] == "types" || key == "include" {
		return
	}
	if table.Words[0] == "map" && !r.tableKeySensitive {
		r.anyWord(key)
	} else if table.Words[0] == "map" && !mapOptions[key] {
		r.comparison(table.Word(1), strings.TrimLeft(key, "~*"), strings.HasPrefix(key, "~"))
	}
	// A map from one URL to another is a list of redirects.
	if r.tableRoutes && !r.tableValueSensitive && isLocation(value) {
		r.anyWord(value)
	} else {
		r.literal("", r.tableValueSensitive, value)
	}
}

var (
	rewriteVariable = regexp.MustCompile(`(?i)[\[,](?:E|env|CO|cookie)=([^:,\]]+):([^,\]]*)`)
	// Such as %{HTTP:X-Key} == 'value', or req('X-Key') =~ /pattern/.
	expressionTest = regexp.MustCompile(`(?:%\{([^}]+)\}|\w+\(['"]([^'"]+)['"]\))\s*(?:[!=]?=|-?eq|-?ne|(?:[!=]~))\s*(?:'([^']*)'|"([^"]*)"|m?[/#](.*?)[/#])`)
)

func (r *configReader) apache(statement *serverconf.Statement) bool {
	for _, test := range expressionTest.FindAllStringSubmatch(strings.Join(statement.Words, " "), -1) {
		r.comparison(test[1]+test[2], test[3]+test[4]+test[5], test[5] != "")
	}
	switch words := statement.Words; {
	case len(words) < 3:
		return false
	case statement.Is("SetEnv", "Define", "php_value", "php_admin_value"):
		r.named(words[1], words[2])
	case statement.Is("ProxyFCGISetEnvIf"):
		r.named(words[2], statement.Word(3))
	case statement.Is("Use"):
		for _, argument := range words[2:] {
			r.named("", argument)
		}
	case statement.Is("Header", "RequestHeader"):
		r.apacheHeader(statement)
	case statement.Is("SetEnvIf", "SetEnvIfNoCase"):
		r.comparison(words[1], words[2], true)
		r.assignments(words[3:])
	case statement.Is("BrowserMatch", "BrowserMatchNoCase", "SetEnvIfExpr"):
		r.anyWord(words[1])
		r.assignments(words[2:])
	case statement.Is("RewriteCond") && !strings.EqualFold(words[1], "expr"):
		value, isText := strings.CutPrefix(strings.TrimPrefix(words[2], "!"), "=")
		r.comparison(words[1], strings.Trim(value, `"`), !isText)
	case statement.Is("RewriteRule"):
		for _, flag := range rewriteVariable.FindAllStringSubmatch(statement.Last(), -1) {
			r.named(flag[1], flag[2])
		}
		return false
	default:
		return false
	}
	return true
}

func (r *configReader) assignments(words []string) {
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		r.named(name, value)
	}
}

// apacheHeader reads [CONDITION] ACTION NAME [[PATTERN] VALUE] [WHEN].
func (r *configReader) apacheHeader(statement *serverconf.Statement) {
	words := statement.Words[1:]
	if strings.EqualFold(words[0], "always") || strings.EqualFold(words[0], "onsuccess") {
		words = words[1:]
	}
	if len(words) > 3 && strings.HasPrefix(strings.ToLower(words[0]), "edit") {
		r.anyWord(words[2])
		words = slices.Concat(words[:2], words[3:])
	}
	if len(words) < 3 || strings.EqualFold(words[0], "unset") {
		return
	}
	if value := strings.TrimPrefix(words[2], "expr="); statement.Is("Header") {
		r.responseHeader(words[1], value)
	} else {
		r.named(words[1], value)
	}
}

func (r *configReader) lighttpd(statement *serverconf.Statement) bool {
	switch words := statement.Words; {
	case len(words) < 2 || statement.Is("var.CWD", "var.PID", "mimetype.assign"):
	case strings.HasPrefix(words[0], "$") && len(words) == 3 && !plainSubjects[plainName(words[0])]:
		r.comparison(words[0], words[2], strings.Contains(words[1], "~"))
	case strings.HasSuffix(words[0], "-response-header") && len(words) == 3:
		r.responseHeader(words[1], words[2])
	case len(words) == 3 && (strings.HasPrefix(words[0], "setenv.") || (statement.Block != nil && statement.Block.Word(1) == "bin-environment")):
		r.named(words[1], words[2])
	case strings.HasPrefix(words[0], "var."):
		r.named(words[len(words)-2], statement.Last())
	default:
		return false
	}
	return true
}

// routing are the directives whose words a decoy needs as they are, even if a variable has the same text.
var routing = wordSet(`root alias index try_files location error_page listen upstream server proxy_pass fastcgi_pass
	documentroot scriptalias directory directoryindex files filesmatch proxypass sethandler virtualhost
	server.document-root server.upload-dirs alias.url index-file.names cgi.assign proxy.server fastcgi.server $http["url"]`)
