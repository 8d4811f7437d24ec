package secrets

import (
	"bytes"
	"regexp"

	"kipper/redaction"
)

// A header alone is no key: libraries and manuals quote it.
var privateKey = regexp.MustCompile(`^PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[nr])+(Proc-Type:|[A-Za-z0-9+/]{40})`)

// ContentFilter keeps a server's credentials out of a decoy's files.
type ContentFilter struct {
	texts  redaction.Texts
	places map[string]string
}

func (k *known) contentFilter() ContentFilter {
	filter := ContentFilter{places: map[string]string{}}
	var substitutions []redaction.Substitution
	for _, credential := range k.credentials {
		if credential.Likely && len(credential.Real) >= minBytesInContent {
			filter.places[credential.Real] = credential.Place
			substitutions = append(substitutions, redaction.Substitution{Old: []byte(credential.Real), New: []byte(credential.Honey)})
		}
	}
	filter.texts = redaction.NewTexts(substitutions)
	return filter
}

// CredentialIn says which credential the content holds, if any.
func (f ContentFilter) CredentialIn(content []byte) string {
	if matches := f.texts.Find(content); len(matches) > 0 {
		return "the credential of " + f.places[string(matches[0].Old)]
	}
	return ""
}

// SecretIn is CredentialIn, and also finds any private key.
func (f ContentFilter) SecretIn(content []byte) string {
	for rest := content; ; rest = rest[1:] {
		at := bytes.Index(rest, []byte("PRIVATE KEY"))
		if at < 0 {
			return f.CredentialIn(content)
		}
		if rest = rest[at:]; privateKey.Match(rest) {
			return "a private key"
		}
	}
}

// ReplaceGenerated puts honeytokens in place of the credentials that look random. A password that is an
// ordinary word stays: changing it in a public page would point it out to whoever compares the two.
func (f ContentFilter) ReplaceGenerated(content []byte) {
	for _, match := range f.texts.Find(content) {
		if len(RandomWords(string(match.Old))) > 0 {
			copy(content[match.At:], match.New)
		}
	}
}
