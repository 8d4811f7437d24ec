package secrets

import (
	"regexp"
	"strings"

	"kipper/controller/common/serverconf"
)

// Debian's rules for ModSecurity are public, and full of words that look random or follow "password".
const publicRules = "/usr/share/modsecurity-crs/"

// configReader finds the values in one configuration's statements. It is the serverconf.Judge.
type configReader struct {
	recogniser
	serverconf.Literals
	// table is the block whose entries readEntry reads.
	table     *serverconf.Statement
	readEntry func(*serverconf.Statement)
}

// read returns a statement's finds, which are valid until the next call, and whether it is one that holds literals.
func (r *configReader) read(statement *serverconf.Statement) (_ []find, holdsLiterals bool) {
	r.finds = r.finds[:0]
	switch {
	case strings.HasPrefix(statement.File, publicRules):
	case statement.IsEntry:
		if statement.Block != r.table {
			r.table, r.readEntry = statement.Block, r.InTable(r, statement.Block)
		}
		r.readEntry(statement)
	case r.InStatement(r, statement):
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
			r.AnyWord(word)
		}
	}
}

// Subject gives the plain name of a part of the request, and whether it is only tested for routing.
func (r *configReader) Subject(written string) (name string, isPlain bool) {
	name = plainName(written)
	return name, plainSubjects[name]
}

// IsSensitive reports whether a name is a credential's.
func (r *configReader) IsSensitive(name string) bool { return sensitiveName.MatchString(name) }

// ResponseHeader takes a header that goes to clients.
func (r *configReader) ResponseHeader(name, value string) {
	if !publicHeaders[plainName(name)] {
		r.Named(name, value)
	}
}

var patternLiteral = regexp.MustCompile(`(?:\\\W|[^\\^$.|?*+()\[\]{}])+`)

// Comparison takes what a part of the request is tested against. Of a pattern, that is its runs of plain text.
func (r *configReader) Comparison(subject, value string, isPattern bool) {
	switch {
	case plainSubjects[plainName(subject)]:
		r.AnyWord(value)
	case !isPattern:
		r.Named(subject, value)
	default:
		for _, run := range patternLiteral.FindAllString(characterClass.ReplaceAllString(value, "."), -1) {
			r.Named(subject, run)
		}
	}
}

var characterClass = regexp.MustCompile(`\[[^\]]*\]|\{[\d,]*\}|\(\?(?:P?<\w+>|\w*[:)])|\\\w`)
