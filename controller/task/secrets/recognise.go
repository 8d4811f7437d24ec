package secrets

import (
	"regexp"
	"strings"
)

const sensitive = `(?:pass|passwd|password|passphrase|pwd|pw|secret|token|apikey|key|authorization|credentials?|signature|salt)`

var (
	// A name such as DB_PASSWORD, X-Api-Key or bind-pw, or AuthLDAPBindPassword.
	sensitiveName = regexp.MustCompile(`(?i:(?:^|[-_.$:"])` + sensitive + `(?:[-_]?(?:base|id|\d+))?["\]}]*$)|` +
		`(?i:password|passphrase|secret)$|(?i:[-_]auth)$`)
	// Directives whose names only sound sensitive.
	harmlessName = regexp.MustCompile(`^(?:(?:proxy|fastcgi|uwsgi|scgi|grpc|memcached)_(?:pass|cache_key)|\w*ssl_\w*key|memcached_key|\w+_auth)$`)

	inURL    = regexp.MustCompile(`://[^/\s:@]*:([^/\s@]+)@`)
	inPair   = regexp.MustCompile(`(?i)(?:^|[?&;,\s^])(?:\w*[-_])?` + sensitive + `=([^&;,\s]+)`)
	inScheme = regexp.MustCompile(`(?i)^(?:basic|bearer|token)\s+([\w+/.~=-]{8,})$`)
)

// embedded finds credentials by their form: in URLs, name=value pairs and Authorization values.
func embedded(text string) (values []string) {
	// Patterns are too slow to try on every line of a large map.
	if !strings.Contains(text, "@") && !strings.Contains(text, "=") && !strings.Contains(text, " ") {
		return nil
	}
	for _, pattern := range []*regexp.Regexp{inURL, inPair, inScheme} {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			values = append(values, match[1])
		}
	}
	return values
}

// find is a value that must not reach a decoy.
type find struct {
	value string
	// likely marks a credential, as opposed to a literal that is merely not known to be harmless.
	likely bool
}

// recogniser judges values.
type recogniser struct {
	surroundings
	// variable matches what the server fills in for each request. It may be nil.
	variable *regexp.Regexp
	finds    []find
}

// pieces returns the text between variables, which a server keeps apart.
func (r *recogniser) pieces(value string) []string {
	if r.variable == nil || !strings.ContainsAny(value, "$%") {
		return []string{value}
	}
	return r.variable.Split(value, -1)
}

// credential takes a value that its place shows to be one.
func (r *recogniser) credential(value string) {
	for _, piece := range r.pieces(value) {
		if piece = strings.TrimSpace(piece); !isKeyword(piece) && !r.isFile(piece) {
			r.finds = append(r.finds, find{piece, true})
		}
	}
}

// AnyWord takes what gives itself away wherever it stands.
func (r *recogniser) AnyWord(word string) {
	found := embedded(word)
	for _, value := range found {
		r.credential(value)
	}
	random := RandomWords(word)
	if len(random) == 0 || r.isFile(word) || r.isSiteName(word) {
		return
	}
	for _, value := range random {
		// With the name of its pair or scheme, it would hide that one's honeytoken.
		if !strings.Contains(strings.Join(found, "\x00"), value) {
			r.finds = append(r.finds, find{value, true})
		}
	}
}

// Literal takes a value that is put into a header, a parameter or a variable of that name.
func (r *recogniser) Literal(name string, isSensitive bool, value string) {
	found := embedded(value)
	if len(found) == 0 && isSensitive {
		r.credential(value)
		return
	}
	for _, credential := range found {
		r.credential(credential)
		value = strings.ReplaceAll(value, credential, "\x00")
	}
	for part := range strings.SplitSeq(value, "\x00") {
		for _, piece := range r.pieces(part) {
			r.literalPiece(name, strings.TrimSpace(piece))
		}
	}
}

func (r *recogniser) literalPiece(name, piece string) {
	if len(piece) < minBytes || r.isSiteName(piece) || r.isFile(piece) {
		return
	}
	if random := RandomWords(piece); len(random) > 0 {
		// The word alone may be in content, or in another statement.
		r.finds = append(r.finds, find{piece, true})
		if len(random) > 1 || len(random[0]) < len(piece)-2 {
			r.AnyWord(piece)
		}
	} else if !plainNames[name] && !isOrdinary(piece) {
		r.finds = append(r.finds, find{piece, false})
	}
}

// Named takes a literal by its name as written.
func (r *recogniser) Named(name, value string) {
	r.Literal(plainName(name), sensitiveName.MatchString(name), value)
}

// setting takes a variable of the process's or an application's. Only what looks like a credential counts.
func (r *recogniser) setting(name, value string) {
	if len(embedded(value)) == 0 && sensitiveName.MatchString(name) {
		r.credential(value)
	} else {
		r.AnyWord(value)
	}
}
