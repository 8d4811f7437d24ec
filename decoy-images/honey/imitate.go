package honey

import (
	"regexp"
	"strings"
)

// A vendor's prefix and base64's padding are what make a token look like its kind.
var (
	vendorPrefix = regexp.MustCompile(`^(AKIA|ASIA|AIza|gh[pousr]_|github_pat_|glpat-|xox[abp]-|[sprw]k_(live|test)_|sk-|SG\.|eyJ)`)
	lowerHex     = regexp.MustCompile(`^[0-9a-f-]{16,}$`)
	upperHex     = regexp.MustCompile(`^[0-9A-F-]{16,}$`)
)

// From this length a value is taken for a generated token, whose separators give nothing away.
const tokenBytes = 24

func alphabetOf(text string) (alphabet string) {
	switch {
	case lowerHex.MatchString(text):
		return digits + "abcdef"
	case upperHex.MatchString(text):
		return digits + "ABCDEF"
	}
	for _, class := range []string{lower, upper, digits, "+/", "-_", "!#%*.@^~"} {
		if strings.ContainsAny(text, class) {
			alphabet += class
		}
	}
	if alphabet == "" {
		return lower
	}
	return alphabet
}

// Imitate returns a false credential of the same length and alphabet as the real one. It is
// always the same for one installation, and without the seed says nothing of the real characters.
func (s Seed) Imitate(real string) string {
	random := s.stream("credential " + real)
	start, end := len(vendorPrefix.FindString(real)), len(strings.TrimRight(real, "="))
	if end-start < 4 {
		start, end = 0, len(real)
	}
	body := real[start:end]
	keepsSeparators := len(real) >= tokenBytes && strings.Count(body, "-")+strings.Count(body, ".") < len(body)/4
	alphabet := alphabetOf(body)
	if keepsSeparators {
		alphabet = alphabetOf(strings.NewReplacer("-", "", ".", "").Replace(body))
	}
	for {
		imitation := []byte(random.text(alphabet, len(body)))
		for i := range imitation {
			if keepsSeparators && (body[i] == '-' || body[i] == '.') {
				imitation[i] = body[i]
			}
		}
		if string(imitation) != body {
			return real[:start] + string(imitation) + real[end:]
		}
	}
}
