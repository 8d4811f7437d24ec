package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder's time grows with the square of the number of keys.
const maxKeys = 2000

func checkKeyCount(text []byte) error {
	keys := 0
	var count func(node *unstable.Node)
	count = func(node *unstable.Node) {
		if node.Kind == unstable.Key {
			keys++
		}
		for children := node.Children(); children.Next(); {
			count(children.Node())
		}
	}
	var parser unstable.Parser
	for parser.Reset(text); parser.NextExpression(); {
		count(parser.Expression())
		if keys > maxKeys {
			return errors.New("the file has over 2,000 keys")
		}
	}
	return nil
}

// keyLines gives the line of each key and table in a file. Keys in the second [[server]] are
// known both as "server.name" and as "server#2.name"; the first of several lines counts.
func keyLines(text []byte) map[string]int {
	lines, counts := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		expression := parser.Expression()
		var key []string
		line := 0
		for parts := expression.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			line = 1 + bytes.Count(text[:parts.Node().Raw.Offset], []byte("\n"))
		}
		if expression.Kind == unstable.KeyValue {
			key = append(table[:len(table):len(table)], key...)
		} else {
			table = key
		}
		if expression.Kind == unstable.ArrayTable && len(key) == 1 {
			counts[key[0]]++
		}
		numbered := append([]string{fmt.Sprint(key[0], "#", counts[key[0]])}, key[1:]...)
		for _, name := range []string{strings.Join(key, "."), strings.Join(numbered, ".")} {
			if lines[name] == 0 {
				lines[name] = line
			}
		}
	}
	return lines
}

var (
	numberedTable = regexp.MustCompile(`^\[\[(\w+)\]\] number (\d+): `)
	subjectKey    = regexp.MustCompile(`^(?:the length of (?:a value in )?)?([a-z_.]+) `)
)

// withLines puts a line number before each problem that starts with a key which the file sets.
func withLines(err error, text []byte) error {
	if err == nil {
		return nil
	}
	lines, table := keyLines(text), ""
	problems := strings.Split(err.Error(), "\n")
	for i, problem := range problems {
		line := 0
		if match := numberedTable.FindStringSubmatch(problem); match != nil {
			table, problem = match[1]+"#"+match[2], problem[len(match[0]):]
			line = lines[table]
		}
		if match := subjectKey.FindStringSubmatch(problem); match != nil {
			line = cmp.Or(lines[table+"."+match[1]], line, lines[match[1]])
		}
		if line > 0 {
			problems[i] = fmt.Sprintf("line %d: %s", line, problems[i])
		}
	}
	return errors.New(strings.Join(problems, "\n"))
}
