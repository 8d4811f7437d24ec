// Package trap reads traps, which are honey-patches written as data, and compiles them for the workers.
// docs/traps.md describes their files.
package trap

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"kipper/controller/common/automaton"
	"kipper/controller/common/trap/bait"
	"kipper/patches"
)

// The conditions of a match, as hp-lib/src/table.h numbers them.
const (
	slotPath = iota
	slotRawPath
	slotQuery
	slotFirstHeader
	slotCount = 8

	maxHeaders = 4
	anyHeader  = "*"
	// It travels in the environment of PHP.
	maxPHPBytes = 32 << 10
)

// Trap is one file. Its ID is that one's name.
type Trap struct {
	ID      string `toml:"-"`
	Summary string `toml:"summary"`
	// AlertIf finds, in what a site really serves at one of its paths, the sign of a secret.
	AlertIf    string          `toml:"alert_if"`
	Matches    []Match         `toml:"match"`
	Probes     []patches.Probe `toml:"probe"`
	LookAlikes []patches.Probe `toml:"look_alike"`

	alertIf *regexp.Regexp
}

// Match is one kind of request, and its answer. Each of the first four is a text or a list of texts.
type Match struct {
	Method  any               `toml:"method" json:"method,omitempty"`
	Path    any               `toml:"path" json:"path,omitempty"`
	RawPath any               `toml:"raw_path" json:"raw_path,omitempty"`
	Query   any               `toml:"query" json:"query,omitempty"`
	Headers map[string]string `toml:"headers" json:"headers,omitempty"`
	// Application, if set, must be among the host's for the answer to be given.
	Application string `toml:"application" json:"application,omitempty"`
	bait.Answer

	methods, headerNames []string
	conditions           [slotCount]*automaton.Automaton
}

// ByPath means that neither the query nor a header counts. Such a match could name a real page.
func (m *Match) ByPath() bool { return m.Query == nil && len(m.Headers) == 0 }

// Covers means that it takes an ordinary request for some path, which a site must be checked for.
func (m *Match) Covers() bool { return m.ByPath() && m.RawPath == nil }

// Exposes reports whether a real answer is one to raise an alert for.
func (t *Trap) Exposes(body []byte) bool { return t.alertIf != nil && t.alertIf.Match(body) }

func texts(value any) (all []string, err error) {
	list, isList := value.([]any)
	if !isList {
		list = []any{value}
	}
	for _, each := range list {
		text, _ := each.(string)
		all = append(all, text)
	}
	if len(all) == 0 || slices.Contains(all, "") {
		return nil, errors.New("it must be a text or a list of texts, and none empty")
	}
	return all, nil
}

// compile takes the expression that the patterns are set in.
func (m *Match) compile(slot int, key string, value any, frame string) error {
	if value == nil {
		return nil
	}
	patterns, err := texts(value)
	for i := 0; err == nil && i < len(patterns); i++ {
		// By itself, so that a message quotes what was written.
		_, err = regexp.Compile(patterns[i])
	}
	if err == nil {
		m.conditions[slot], err = automaton.Compile(fmt.Sprintf(frame, "(?:(?:"+strings.Join(patterns, ")|(?:")+"))"))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

var (
	methodName = regexp.MustCompile(`^[A-Z_-]{1,24}$`)
	headerName = regexp.MustCompile(`^(\*|[\w-]{1,128})$`)
)

func (m *Match) prepare() error {
	const whole, anywhere = "%s", ".*%s.*"
	if m.Path == nil && m.RawPath == nil && m.ByPath() {
		return errors.New("it needs a path, a raw_path, a query or headers")
	}
	if len(m.Headers) > maxHeaders {
		return errors.New("it has over 4 headers")
	}
	problems := []error{
		m.readMethods(), m.checkAnswer(),
		m.compile(slotPath, "path", m.Path, whole), m.compile(slotRawPath, "raw_path", m.RawPath, whole), m.compile(slotQuery, "query", m.Query, anywhere),
	}
	for i, name := range slices.Sorted(maps.Keys(m.Headers)) {
		if !headerName.MatchString(name) {
			return fmt.Errorf(`headers: %q is neither a header's name nor "*"`, name)
		}
		m.headerNames = append(m.headerNames, strings.TrimPrefix(name, anyHeader))
		problems = append(problems, m.compile(slotFirstHeader+i, "headers."+name, m.Headers[name], anywhere))
	}
	return cmp.Or(problems...)
}

func (m *Match) readMethods() error {
	if m.Method == nil {
		m.methods = []string{"GET", "HEAD", "POST"}
		return nil
	}
	written, _ := texts(m.Method)
	m.methods = strings.FieldsFunc(strings.ToUpper(strings.Join(written, " ")), func(r rune) bool { return strings.ContainsRune(" ,|", r) })
	if len(m.methods) == 0 || slices.ContainsFunc(m.methods, func(name string) bool { return !methodName.MatchString(name) }) {
		return errors.New(`method: it must be like "POST" or ["GET", "PUT"]`)
	}
	return nil
}

func (m *Match) checkAnswer() error {
	switch {
	case m.Kinds() > 1:
		return errors.New("it can have only one of text, php and repository")
	case m.Text == "" && (m.Status != 0 || m.Type != ""):
		return errors.New("status and type go with text")
	case m.Status != 0 && !slices.Contains(bait.PlainStatuses, m.Status):
		return fmt.Errorf("status: a lent answer can have only one of %v", bait.PlainStatuses)
	case strings.ContainsAny(m.Type, "\r\n"):
		return errors.New("type: it has a line break")
	case len(m.PHP) > maxPHPBytes:
		return errors.New("php: it takes over 32 KiB")
	}
	for path := range m.Repository {
		if !fs.ValidPath(path) || path == "." || len(path) > 255 {
			return fmt.Errorf(`repository: %q is not a path such as "config/app.php"`, path)
		}
	}
	trial := bait.Filler{Book: &bait.Book{}, Source: netip.IPv4Unspecified()}
	for _, text := range slices.AppendSeq([]string{m.Text, m.PHP}, maps.Values(m.Repository)) {
		if _, err := trial.Fill(text); err != nil {
			return err
		}
	}
	return nil
}

// prepare compiles it, and holds it to its own probes and look-alikes.
func (t *Trap) prepare() (err error) {
	if t.Summary == "" || len(t.Matches) == 0 {
		return errors.New("it needs a summary and a [[match]] table")
	}
	if t.AlertIf != "" {
		if t.alertIf, err = regexp.Compile(t.AlertIf); err != nil {
			return fmt.Errorf("alert_if: %w", err)
		}
	}
	for i := range t.Matches {
		if err := t.Matches[i].prepare(); err != nil {
			return fmt.Errorf("[[match]] number %d: %w", i+1, err)
		}
	}
	alone, err := NewSet([]*Trap{t}, nil)
	if err != nil {
		return err
	}
	probed := map[int]bool{}
	for _, probe := range t.Probes {
		rules := alone.Find(RequestOf(probe))
		if len(rules) == 0 {
			return fmt.Errorf("no [[match]] takes the probe %q\nhint: a path's pattern must match all of it, and nothing under /.well-known/ is trapped", probe.Request)
		}
		for _, rule := range rules {
			probed[rule.Place] = true
		}
	}
	for place := range t.Matches {
		if !probed[place] {
			return fmt.Errorf("[[match]] number %d: it needs a [[probe]], which also shows where to check the sites", place+1)
		}
	}
	for _, lookAlike := range t.LookAlikes {
		if rules := alone.Find(RequestOf(lookAlike)); len(rules) > 0 {
			return fmt.Errorf("[[match]] number %d takes the look-alike %q", rules[0].Place+1, lookAlike.Request)
		}
	}
	return nil
}
