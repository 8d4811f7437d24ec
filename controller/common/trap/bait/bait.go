// Package bait is what traps answer with. The lending helper fills it in for each source.
package bait

import (
	"errors"
	"net/netip"
	"strings"
	"text/template"

	"kipper/decoy-images/honey"
)

const (
	maxTokenLength = 256
	maxTextBytes   = 2 << 20
)

// PlainStatuses are those that a lent answer can have. They need no header, and make no
// client, proxy or server do more than pass the answer on.
var PlainStatuses = []int{
	200, 201, 202, 204, 206, 207,
	400, 403, 404, 405, 406, 409, 410, 411, 412, 413, 414, 415, 416, 417, 422, 423, 424,
	500, 501, 502, 503, 504, 507,
}

// Answer is one match's. It has one of its three kinds, or none if the match is only recorded.
type Answer struct {
	Status int    `toml:"status" json:"status,omitempty"`
	Type   string `toml:"type" json:"type,omitempty"`
	Text   string `toml:"text" json:"text,omitempty"`
	PHP    string `toml:"php" json:"php,omitempty"`
	// Repository has the files of a git repository's one commit.
	Repository map[string]string `toml:"repository" json:"repository,omitempty"`
}

// Kinds counts those that it has.
func (a Answer) Kinds() (count int) {
	for _, size := range []int{len(a.Text), len(a.PHP), len(a.Repository)} {
		count += min(1, size)
	}
	return count
}

// Site names one by a name of its server's, or by none for any other.
type Site struct{ Server, Name string }

// Book is all that the helper needs. The monitor passes it on unread.
type Book struct {
	Key   honey.TokenKey
	Facts honey.Facts
	// Answers are by a trap's id, in the order of its matches.
	Answers map[string][]Answer
	Roots   map[Site]string
}

// Filler fills templates in for one source. They see nothing of a request, so none can echo a visitor's text.
type Filler struct {
	*Book
	Source netip.Addr
	// Given, if set, hears of each honeytoken.
	Given func(token string)
}

type boundedText struct{ strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.Len()+len(data) > maxTextBytes {
		return 0, errors.New("the answer takes over 2 MiB")
	}
	return b.Builder.Write(data)
}

// Fill takes a template in the syntax of Go's text/template.
func (f Filler) Fill(text string) (string, error) {
	parsed, err := template.New("answer").Funcs(template.FuncMap{"token": f.token}).Parse(text)
	if err != nil {
		return "", err
	}
	var filled boundedText
	err = parsed.Execute(&filled, f.Facts)
	return filled.String(), err
}

func (f Filler) token(name string, length ...int) (string, error) {
	wanted := append(length, honey.TokenLength)[0]
	if wanted < honey.TokenLength || wanted > maxTokenLength {
		return "", errors.New("a token has from 28 to 256 letters")
	}
	token := f.Key.Mint(f.Source, name, wanted)
	if f.Given != nil {
		f.Given(token)
	}
	return token, nil
}
