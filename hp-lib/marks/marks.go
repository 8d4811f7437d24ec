// Package marks tells, by the list that libhp uses, who may have sent a request header.
package marks

import (
	_ "embed"
	"regexp"
	"strings"
)

// Sender is who, other than a plain tool, sends a header.
type Sender string

// The senders. Anyone is that of a header which says nothing.
const (
	Anyone  Sender = ""
	Browser Sender = "BROWSER"
	Proxy   Sender = "PROXY"
)

//go:embed headers.def
var definitions string

var entries = regexp.MustCompile(`(?m)^(BROWSER|PROXY)\("(.+)"\)$`).FindAllStringSubmatch(definitions, -1)

// Of takes a header's name in any case.
func Of(header string) Sender {
	header = strings.ToLower(header)
	for _, entry := range entries {
		if matches(entry[2], header) {
			return Sender(entry[1])
		}
	}
	return Anyone
}

func matches(pattern, header string) bool {
	if start, open := strings.CutSuffix(pattern, "*"); open {
		return strings.HasPrefix(header, start)
	}
	if end, open := strings.CutPrefix(pattern, "*"); open {
		return strings.HasSuffix(header, end)
	}
	return header == pattern
}
