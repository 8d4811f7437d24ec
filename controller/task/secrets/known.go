package secrets

import (
	"regexp"
	"strings"

	"kipper/decoy-images/honey"
	"kipper/redaction"
)

const (
	// A shorter value would match all over a server's memory.
	minBytes           = redaction.MinTextBytes
	maxCredentialBytes = 4096
	maxValues          = 250_000
	// A shorter credential is likely to be an ordinary word in content too.
	minBytesInContent = 8
)

// Credential is a real value, where it was found, and what a decoy has in its place.
type Credential struct {
	Real, Honey, Place string
	// Likely is false for a literal that is merely not known to be harmless. Its Honey is no honeytoken.
	Likely bool
	// Forms are how else a server may hold it.
	Forms forms
}

type forms struct{ LowerCase, Escaped, Compiled bool }

// PCRE2 compiles each plain character of a pattern to an opcode and that character.
const opChar, opCaselessChar = "\x1d", "\x1e"

var (
	quoteEscapes  = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	patternEscape = regexp.MustCompile(`\\(\W)`)
)

func (c Credential) substitutions(seed honey.Seed) (all []redaction.Substitution) {
	add := func(real, honey string) {
		all = append(all, redaction.Substitution{Old: []byte(real), New: []byte(honey)})
	}
	add(c.Real, c.Honey)
	if lower := strings.ToLower(c.Real); c.Forms.LowerCase && lower != c.Real {
		add(lower, strings.ToLower(c.Honey))
	}
	if escaped := quoteEscapes.Replace(c.Real); c.Forms.Escaped && escaped != c.Real {
		for _, form := range []string{escaped, strings.ReplaceAll(c.Real, `"`, `\"`)} {
			add(form, seed.Imitate(form))
		}
	}
	if c.Forms.Compiled {
		plain := patternEscape.ReplaceAllString(c.Real, "$1")
		for _, opcode := range []string{opChar, opCaselessChar} {
			add(strings.Join(strings.Split(plain, ""), opcode), strings.Join(strings.Split(c.Honey[:len(plain)], ""), opcode))
		}
	}
	return all
}

// known is all that a Finder has found.
type known struct {
	seed        honey.Seed
	credentials []Credential
	index       map[string]int
	// routing has the words that a decoy needs as they are. True marks a site's name or folder.
	routing map[string]bool
	// edits counts the changes, and likely the values that have turned out to be credentials.
	edits, likely int
}

func (k *known) add(place func() string, found find, forms forms) {
	if len(found.value) < minBytes || len(k.credentials) > maxValues {
		return
	}
	if len(found.value) > maxCredentialBytes {
		k.add(place, find{found.value[maxCredentialBytes/2:], found.likely}, forms)
		found.value = found.value[:maxCredentialBytes/2]
	}
	at, isKnown := k.index[found.value]
	if !isKnown {
		at, k.index[found.value] = len(k.credentials), len(k.credentials)
		// A copy, or it would keep the whole file's text in memory.
		k.credentials = append(k.credentials, Credential{Real: strings.Clone(found.value), Honey: k.seed.Imitate(found.value), Place: place()})
	}
	credential := &k.credentials[at]
	before := *credential
	if found.likely && !credential.Likely {
		credential.Likely, k.likely = true, k.likely+1
	}
	credential.Forms.LowerCase = credential.Forms.LowerCase || forms.LowerCase
	credential.Forms.Escaped = credential.Forms.Escaped || forms.Escaped
	credential.Forms.Compiled = credential.Forms.Compiled || forms.Compiled
	if !isKnown || before != *credential {
		k.edits++
	}
}

func (k *known) addRouting(word string, isSites bool) {
	if was, isKnown := k.routing[word]; len(word) >= minBytes && (!isKnown || (isSites && !was)) {
		k.routing[strings.Clone(word)] = isSites
		k.edits++
	}
}

// forgetFrom drops the credentials from that one on.
func (k *known) forgetFrom(count int) {
	for _, credential := range k.credentials[count:] {
		delete(k.index, credential.Real)
		if credential.Likely {
			k.likely--
		}
	}
	k.credentials = k.credentials[:count]
}

// texts is what to replace in memory. A variable's value may well be part of a path or a host name,
// which a decoy shows anyway, so those are shielded. No shield covers a whole credential, but for a
// site's name or folder that only contains one.
func (k *known) texts() redaction.Texts {
	var likely, all, shields []redaction.Substitution
	for _, credential := range k.credentials {
		substitutions := credential.substitutions(k.seed)
		if all = append(all, substitutions...); credential.Likely {
			likely = append(likely, substitutions...)
		}
	}
	likelyTexts, allTexts := redaction.NewTexts(likely), redaction.NewTexts(all)
	for word, isSites := range k.routing {
		text := []byte(word)
		held := likelyTexts.Find(text)
		if len(allTexts.Find(text)) > 0 && (len(held) == 0 || (isSites && len(held[0].Old) < len(text))) {
			shields = append(shields, redaction.Substitution{Old: text, New: text})
		}
	}
	if len(shields) == 0 {
		return allTexts
	}
	return redaction.NewTexts(append(shields, all...))
}
