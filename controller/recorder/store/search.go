package store

// This file is the forms in which addresses and texts are stored for searching.

import (
	"database/sql/driver"
	"net/netip"
	"regexp"
	"strings"

	"modernc.org/sqlite"

	"kipper/controller/common/evidence"
)

// A migration needs these in SQL.
func init() {
	register := func(name string, convert func(string) driver.Value) {
		sqlite.MustRegisterDeterministicScalarFunction(name, 1, func(_ *sqlite.FunctionContext, arguments []driver.Value) (driver.Value, error) {
			text, _ := arguments[0].(string)
			return convert(text), nil
		})
	}
	register("packed", func(source string) driver.Value { return packed(source) })
	register("searchable", func(text string) driver.Value { return searchable(text) })
}

// packed gives a source that has no address as zeros.
func packed(source string) []byte {
	address, _ := netip.ParseAddr(source)
	return new(address.As16())[:]
}

// packedRange returns the first and the last address of a prefix.
func packedRange(prefix netip.Prefix) (first, last []byte) {
	low, high := prefix.Addr().As16(), prefix.Addr().As16()
	for bit := range prefix.Addr().BitLen() - prefix.Bits() {
		high[15-bit/8] |= 1 << (bit % 8)
	}
	return low[:], high[:]
}

// searchable undoes the store's escapes and a URL's, whose digits would otherwise stick to the next word.
func searchable(text string) string {
	return evidence.Unpercent(string(evidence.Raw(text)))
}

// wordsOf is what a search finds of one change. An answer's content is the decoy's own, and is left out.
func wordsOf(change evidence.Change) string {
	var texts []string
	for _, event := range change.Events {
		texts = append(texts, event.Text, event.Destination)
		if event.Kind == evidence.KindAttempt {
			texts = append(texts, change.Incident.ID, change.Incident.Site, change.Incident.Request)
		}
		if event.Kind != evidence.KindResponse {
			texts = append(texts, event.Detail)
		}
		if event.File != nil {
			texts = append(texts, event.File.SHA256)
		}
	}
	return searchable(strings.Join(texts, " "))
}

// word is a token of SQLite's "ascii" tokenizer.
var word = regexp.MustCompile(`[[:alnum:]\x{80}-\x{10ffff}]+`)

// phrase asks for a text's words in a row, of which the last may go on. It has none of FTS5's operators.
func phrase(text string) string {
	words := word.FindAllString(searchable(text), -1)
	if len(words) == 0 {
		return ""
	}
	return `"` + strings.Join(words, " ") + `"*`
}
