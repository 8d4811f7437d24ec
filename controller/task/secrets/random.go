package secrets

import (
	"regexp"
	"strings"
)

// A word looks random if any stretch of this many characters has enough odd pairs of neighbours.
// Generated base64 has about 11 in a stretch, lower-case letters 9, and words of a language 1 to 3.
const (
	stretchBytes = 16
	oddPairs     = 6
)

// followers are the letters that often come after each letter, in English and in directives' names.
var followers = [26]string{
	"bcdfgiklmnprstuvwxy", "aeilorsuy", "acehiklorstuy", "adeiorsuy", "abcdefgilmnopqrstvwxy", "aefilortuy",
	"aeghilnorsu", "aeiortuy", "abcdefgklmnoprstvxz", "aeosu", "aeis", "adeilostuy", "abeilmopsuy",
	"acdefgiklnostuvy", "abcdfgiklmnoprstuvwx", "aehiloprstu", "u", "acdegiklmnoprstuvwy", "acehiklmopstuwy",
	"acehilmoprstuwy", "abcdegilmnprst", "aeio", "aehinorsw", "aceipt", "eilmnopst", "aeio",
}

// Kinds of characters. A word is made of all but the first.
const (
	outside = iota
	separator
	digit
	lower
	upper
)

// oddness and hexness are 1 or 0, so that they can be added up.
var kinds, hexness, oddness = func() (kinds, hex [256]uint8, odd [256][256]uint8) {
	for kind, members := range []string{separator: "+/_-", digit: "0123456789", lower: "abcdefghijklmnopqrstuvwxyz", upper: "ABCDEFGHIJKLMNOPQRSTUVWXYZ"} {
		for i := range members {
			kinds[members[i]] = uint8(kind)
		}
	}
	for _, letter := range "0123456789abcdefABCDEF" {
		hex[letter] = 1
	}
	for first := range 'z' + 1 {
		for second := range 'z' + 1 {
			isOdd := false
			switch a, b := kinds[first], kinds[second]; {
			case a < digit || b < digit:
			case a == digit || b == digit:
				isOdd = a != b
			default:
				isOdd = a < b || !strings.ContainsRune(followers[first|' '-'a'], second|' ')
			}
			if isOdd {
				odd[first][second] = 1
			}
		}
	}
	return kinds, hex, odd
}()

// RandomWords returns the parts of a text that look generated. A path's ordinary folders are not part of them.
func RandomWords(text string) (words []string) {
	for start := 0; start+stretchBytes <= len(text); start++ {
		end := start
		for end < len(text) && kinds[text[end]] != outside {
			end++
		}
		run := text[start:end]
		if first, last := randomStretches(run); first >= 0 {
			rest, _, _ := strings.Cut(run[last:], "/")
			words = append(words, withoutFolders(run[strings.LastIndexByte(run[:first+1], '/')+1:last+len(rest)]))
		}
		start = end
	}
	return words
}

var (
	leadingFolder  = regexp.MustCompile(`^(?:[a-z][a-z_-]{2,14})?/`)
	trailingFolder = regexp.MustCompile(`/(?:[a-z][a-z_-]{2,14})?$`)
)

// withoutFolders takes off the plain names that a random stretch has reached into.
func withoutFolders(word string) string {
	for _, folder := range []*regexp.Regexp{leadingFolder, trailingFolder} {
		for rest := folder.ReplaceAllString(word, ""); rest != word && len(rest) >= stretchBytes; rest = folder.ReplaceAllString(word, "") {
			word = rest
		}
	}
	return word
}

// couldBeRandom is a quick test that the many lines of a large map fail.
func couldBeRandom(run string) bool {
	odd, hex := 0, 0
	for i := 1; i < len(run); i++ {
		odd, hex = odd+int(oddness[run[i-1]][run[i]]), hex+int(hexness[run[i]])
	}
	return len(run) >= stretchBytes && (odd >= oddPairs || hex >= stretchBytes-1)
}

// randomStretches returns where the first random stretch of a run starts, or -1, and where the last one ends.
func randomStretches(run string) (first, last int) {
	first = -1
	if !couldBeRandom(run) {
		return first, last
	}
	odd, hexDigits, hexStart := 0, 0, 0
	for i := range len(run) {
		if i > 0 {
			odd += int(oddness[run[i-1]][run[i]])
		}
		if i >= stretchBytes {
			odd -= int(oddness[run[i-stretchBytes]][run[i-stretchBytes+1]])
		}
		// Hexadecimal and decimal numbers have too few odd pairs to be sure of.
		if hexness[run[i]] == 1 {
			hexDigits++
		} else if run[i] != '-' || hexDigits == 0 {
			hexDigits, hexStart = 0, i+1
		}
		start := min(i+1-stretchBytes, hexStart)
		// Names of files are full of abbreviations and sizes, so a stretch of a path needs one more.
		isOdd := start >= 0 && odd >= oddPairs && (odd > oddPairs || !strings.Contains(run[start:i], "/"))
		if isOdd || hexDigits >= stretchBytes {
			if last = i + 1; first < 0 {
				first = start
			}
		}
	}
	return first, last
}
