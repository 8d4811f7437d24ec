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
	variable = regexp.MustCompile(`[$%]\{[^}]*\}|\$\w+`)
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
func inStatement(statement serverconf.Statement) (values []string) {
	name := ""
	for _, word := range statement.Words {
		if name == "secure_link_md5" {
			name = "secret"
		}
		for _, value := range named(name, word) {
			// A server keeps the text between variables in pieces.
			for _, piece := range variable.Split(value, -1) {
				values = append(values, strings.TrimSpace(piece))
			}
			// To Apache and lighttpd a $ is mostly just a character.
			if !variable.MatchString(value) || variable.FindString(value) != value {
				values = append(values, value)
			}
		}
		// A directive that takes several, such as SessionCryptoPassphrase, names them all.
		if name != statement.Words[0] || !sensitiveName.MatchString(name) {
			name = word
		}
	}
	return values
}
