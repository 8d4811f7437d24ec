package lighttpd

import (
	"errors"
	"regexp"
	"strings"

	"kipper/controller/common/serverconf"
)

func dumpCommand(source serverconf.Source, _ serverconf.Launch) ([]string, error) {
	return []string{source.Executable, "-p", "-f", source.File}, nil
}

const quoted = `"(?:\\"|[^"])*"`

var (
	// A dump does not escape the quotes in a condition's value, so that is read by its line.
	conditionLine = regexp.MustCompile(`(\$\w+\["[^"\n]*"\]) (\S+) "(.*)" \{(?m:$)`)
	oneToken      = regexp.MustCompile(`#.*|` + conditionLine.String() + `|\$\w+\[` + quoted + `\]|` + quoted + `|[(){},]|[^\s(){},"]+`)
)

// A value in a condition that was passed over would stay in a decoy's memory.
var errUnknownBlock = errors.New("`lighttpd -p` prints a condition in a form that Kipper does not know\nhint: this version of lighttpd may need a newer Kipper")

// reader turns a dump into statements. A condition is its words, such as
// `$HTTP["host"] == shop`, with no `if` or `else`. A setting is its name and value. Each entry of a list
// is the setting's name, the entry's key if it has one, and its value; its Block is the list.
type reader struct {
	config *serverconf.Config
	tokens []string
}

func addStatements(config *serverconf.Config, dump serverconf.Dump) error {
	r := &reader{config: config}
	_, body, _ := strings.Cut(dump.Output, "config {")
	for _, found := range oneToken.FindAllStringSubmatch(body, -1) {
		if token, subject, operator, value := found[0], found[1], found[2], found[3]; subject != "" {
			r.tokens = append(r.tokens, subject, operator, `"`+strings.ReplaceAll(value, `"`, `\"`)+`"`, "{")
		} else if token[0] != '#' {
			r.tokens = append(r.tokens, token)
		}
	}
	return r.readBlock(nil)
}

// peek returns "" at the end.
func (r *reader) peek(ahead int) string {
	if ahead < len(r.tokens) {
		return r.tokens[ahead]
	}
	return ""
}

func (r *reader) next() string {
	token := r.peek(0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	if strings.HasPrefix(token, `"`) {
		return strings.ReplaceAll(token[1:len(token)-1], `\"`, `"`)
	}
	return token
}

func (r *reader) add(block *serverconf.Statement, words ...string) *serverconf.Statement {
	statement := &serverconf.Statement{File: r.config.Files[0], Words: words, Block: block}
	r.config.Statements = append(r.config.Statements, statement)
	return statement
}

func (r *reader) readBlock(block *serverconf.Statement) error {
	for r.peek(0) != "" && r.peek(0) != "}" {
		if r.peek(1) == "=" {
			name := r.next()
			r.next()
			r.readValue(block, name)
			continue
		}
		if r.peek(0) == "else" && r.peek(1) != "{" {
			r.next()
		}
		// Debian 13's lighttpd prints this word, and Debian 12's does not.
		if r.peek(0) == "if" {
			r.next()
		}
		words := []string{r.next()}
		if strings.HasPrefix(words[0], "$") {
			words = append(words, r.next(), r.next())
		} else if words[0] != "else" {
			return errUnknownBlock
		}
		if r.next() != "{" {
			return errUnknownBlock
		}
		if err := r.readBlock(r.add(block, words...)); err != nil {
			return err
		}
	}
	r.next()
	return nil
}

// readValue reads what follows a setting's name, or the name and a key.
func (r *reader) readValue(block *serverconf.Statement, names ...string) {
	if r.peek(0) != "(" {
		r.add(block, append(names, r.next())...)
		return
	}
	list := r.add(block, names...)
	for r.next(); r.peek(0) != "" && r.peek(0) != ")"; {
		switch {
		case r.peek(0) == ",":
			r.next()
		case r.peek(1) == "=>":
			key := r.next()
			r.next()
			r.readValue(list, names[0], key)
		default:
			r.readValue(list, names[0])
		}
	}
	r.next()
}
