package serverconf

import (
	"regexp"
	"strings"
)

func lighttpdCommand(source Source, _ Launch) ([]string, error) {
	return []string{source.Executable, "-p", "-f", source.File}, nil
}

const lighttpdString = `"(?:\\"|[^"])*"`

var lighttpdToken = regexp.MustCompile(`#.*|\$\w+\[` + lighttpdString + `\]|` + lighttpdString + `|[(){},]|[^\s(){},"]+`)

// lighttpdReader turns a dump into statements. A condition is its words, such as
// `$HTTP["host"] == shop`, with no `else`. A setting is its name and value. Each entry of a list
// is the setting's name, the entry's key if it has one, and its value; its Block is the list.
type lighttpdReader struct {
	config *Config
	tokens []string
}

func parseLighttpd(config *Config, output, _ string) error {
	reader := &lighttpdReader{config: config}
	_, body, _ := strings.Cut(output, "config {")
	for _, token := range lighttpdToken.FindAllString(body, -1) {
		if token[0] != '#' {
			reader.tokens = append(reader.tokens, token)
		}
	}
	reader.readBlock(nil)
	return nil
}

// peek returns "" at the end.
func (r *lighttpdReader) peek(ahead int) string {
	if ahead < len(r.tokens) {
		return r.tokens[ahead]
	}
	return ""
}

func (r *lighttpdReader) next() string {
	token := r.peek(0)
	r.tokens = r.tokens[min(1, len(r.tokens)):]
	if strings.HasPrefix(token, `"`) {
		return strings.ReplaceAll(token[1:len(token)-1], `\"`, `"`)
	}
	return token
}

func (r *lighttpdReader) add(block *Statement, words ...string) *Statement {
	statement := &Statement{File: r.config.Files[0], Words: words, Block: block}
	r.config.Statements = append(r.config.Statements, statement)
	return statement
}

func (r *lighttpdReader) readBlock(block *Statement) {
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
func (r *lighttpdReader) readValue(block *Statement, names ...string) {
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
