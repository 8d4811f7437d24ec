package patches

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Version is a server's release, such as 2.4.49.
type Version [3]int

var versionText = regexp.MustCompile(`^(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})\.(0|[1-9]\d{0,2})$`)

// ParseVersion reads three numbers with dots between them.
func ParseVersion(text string) (version Version, err error) {
	numbers := versionText.FindStringSubmatch(text)
	if numbers == nil {
		return version, fmt.Errorf("%q is not a version such as 2.4.49", text)
	}
	for i := range version {
		version[i], _ = strconv.Atoi(numbers[i+1])
	}
	return version, nil
}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

type span struct{ first, last Version }

func (s span) holds(version Version) bool {
	return slices.Compare(s.first[:], version[:]) <= 0 && slices.Compare(version[:], s.last[:]) <= 0
}

// Versions are written "2.4.49", "0.5.6 to 1.12.0, 1.13.0 to 1.13.2", or "any" for a flaw in
// another program than the web server.
type Versions struct {
	text  string
	spans []span
}

// UnmarshalText reads them.
func (v *Versions) UnmarshalText(text []byte) (err error) {
	if *v = (Versions{text: string(text)}); v.text == "any" {
		return nil
	}
	for part := range strings.SplitSeq(v.text, ", ") {
		first, last, isSpan := strings.Cut(part, " to ")
		if !isSpan {
			last = first
		}
		var each span
		if each.first, err = ParseVersion(first); err != nil {
			return err
		}
		if each.last, err = ParseVersion(last); err != nil {
			return err
		}
		v.spans = append(v.spans, each)
	}
	return nil
}

// MarshalText writes them as they were read.
func (v Versions) MarshalText() ([]byte, error) { return []byte(v.text), nil }

func (v Versions) String() string { return v.text }

// Include reports whether that version had the flaw.
func (v Versions) Include(version Version) bool {
	return v.spans == nil || slices.ContainsFunc(v.spans, func(each span) bool { return each.holds(version) })
}

// Clash returns two of one server's patches that no one version had together, if there are such.
func Clash(patches []Patch) (a, b Patch, found bool) {
	// Where spans overlap, one of them starts.
	shareVersion := func(a, b Versions) bool {
		return a.spans == nil || slices.ContainsFunc(slices.Concat(a.spans, b.spans), func(each span) bool {
			return a.Include(each.first) && b.Include(each.first)
		})
	}
	for i, a := range patches {
		for _, b := range patches[i+1:] {
			if !shareVersion(a.Affected, b.Affected) {
				return a, b, true
			}
		}
	}
	return a, b, false
}
