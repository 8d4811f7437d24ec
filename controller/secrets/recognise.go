package secrets

import (
	"regexp"
	"strings"

	"kipper/controller/serverconf"
)

// A shorter value would match all over a server's memory.
const minBytes = 4

const sensitive = `(?:pass|passwd|password|passphrase|pwd|pw|secret|token|apikey|key|authorization|credentials?|signature|salt)`

var (
	// A name such as DB_PASSWORD, X-Api-Key or bind-pw, or AuthLDAPBindPassword.
	sensitiveName = regexp.MustCompile(`(?i:(?:^|[-_.$])` + sensitive + `(?:[-_]?(?:base|id|\d+))?$)|(?i:password|passphrase|secret)$`)
	// Directives whose names only sound sensitive.
	harmlessName = regexp.MustCompile(`^(?:(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_(?:pass|cache_key)|\w*ssl_\w*key|memcached_key)$`)
	harmlessWord = regexp.MustCompile(`(?i)^(?:none|true|false|enable|disable|always|early|env=.*|expr=.*|[/.].*)$`)

	inURL    = regexp.MustCompile(`://[^/\s:@]*:([^/\s@]+)@`)
	inPair   = regexp.MustCompile(`(?i)(?:^|[?&;,\s])(?:\w*[-_])?` + sensitive + `=([^&;,\s]+)`)
	inScheme = regexp.MustCompile(`(?i)^(?:basic|bearer|token)\s+([\w+/.~=-]{8,})$`)

	variable = map[string]*regexp.Regexp{
		"nginx":    regexp.MustCompile(`\$\{\w+\}|\$\w+`),
		"apache":   regexp.MustCompile(`\$\{[^}]*\}|%\{[^}]*\}[es]?`),
		"lighttpd": regexp.MustCompile(`^(?:var|env)\.\w+$`),
	}
)

// embedded finds credentials by their form: in URLs, name=value pairs and Authorization values.
func embedded(text string) (values []string) {
	for _, pattern := range []*regexp.Regexp{inURL, inPair, inScheme} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			values = append(values, match[1])
		}
	}
	return values
}

// named finds the credential in a value, given its name.
func named(name, value string) []string {
	if found := embedded(value); len(found) > 0 {
		return found
	}
	if sensitiveName.MatchString(name) && !harmlessName.MatchString(name) && !harmlessWord.MatchString(value) {
		return []string{value}
	}
	return nil
}

// inStatement finds the credentials of one directive. Any word may name the next.
func inStatement(server string, statement serverconf.Statement) (values []string) {
	// An nginx map from a header such as X-Api-Key lists the values that are accepted.
	if table := statement.Table; len(table) == 3 && statement.Words[0] != "hostnames" {
		if statement.Words[0] != "default" {
			values = named(table[1], statement.Words[0])
		}
		return append(values, named(table[2], statement.Words[len(statement.Words)-1])...)
	}
	name := ""
	for _, word := range statement.Words {
		if word == "=" || word == "!=" {
			continue
		}
		if statement.Words[0] == "if" {
			word = strings.TrimSuffix(word, ")")
		}
		if name == "secure_link_md5" {
			name = "secret"
		}
		for _, value := range named(name, word) {
			// A server keeps the text between variables in pieces.
			for _, piece := range variable[server].Split(value, -1) {
				values = append(values, strings.TrimSpace(piece))
			}
		}
		// A directive that takes several, such as SessionCryptoPassphrase, names them all.
		if name != statement.Words[0] || !sensitiveName.MatchString(name) {
			name = word
		}
	}
	return values
}
