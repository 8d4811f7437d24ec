package lighttpd

import (
	"regexp"
	"strings"

	"kipper/controller/common/serverconf"
)

func dumpCommand(source serverconf.Source, _ serverconf.Launch) ([]string, error) {
	return []string{source.Executable, "-p", "-f", source.File}, nil
}

const quoted = `"(?:\\"|[^"])*"`

var oneToken = regexp.MustCompile(`#.*|\$\w+\[` + quoted + `\]|` + quoted + `|[(){},]|[^\s(){},"]+`)

// reader turns a dump into statements. A condition is its words, such as
// `$HTTP["host"] == shop`, with no `else`. A setting is its name and value. Each entry of a list
// is the setting's name, the entry's key if it has one, and its value; its Block is the list.
type reader struct {
	config *serverconf.Config
	tokens []string
}

func addStatements(config *serverconf.Config, dump serverconf.Dump) error {
	r := &reader{config: config}
	_, body, _ := strings.Cut(dump.Output, "config {")
	for _, token := range oneToken.FindAllString(body, -1) {
		if token[0] != '#' {
			r.tokens = append(r.tokens, token)
		}
	}
	r.readBlock(nil)
	return nil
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

func (r *reader) readBlock(block *serverconf.Statement) {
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
		words := []string{r.next()}
		for r.peek(0) != "" && r.peek(0) != "{" {
			words = append(words, r.next())
		}
		r.next()
		r.readBlock(r.add(block, words...))
	}
	r.next()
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
