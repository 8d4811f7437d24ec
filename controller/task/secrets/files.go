package secrets

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/joho/godotenv"
	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"kipper/controller/common/serverconf"
)

const maxSecretsFileBytes = 1 << 20

// reading is one value that a file could mean. Its name is empty if it has none.
type reading struct {
	name, value string
	line        int
}

// ReadText reads a file of settings, whichever of the usual encodings an editor saved it in.
func ReadText(path string) (string, error) {
	content, err := serverconf.ReadFile(path)
	if err != nil {
		return "", err
	}
	if len(content) > maxSecretsFileBytes {
		return "", fmt.Errorf("%s is over 1 MiB", path)
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), err
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// readListed returns every value that a file of secrets.files could mean. Nothing says which format
// it has, so it is read in each: a wrong reading is a text that is nowhere, and costs nothing.
func readListed(path string) (readings []reading, isCode bool, err error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, false, err
	}
	refuse := func(line int, cause, hint string) ([]reading, bool, error) {
		return nil, false, fmt.Errorf("%s:%d: %s\nhint: %s", path, line, cause, hint)
	}
	if at := strings.IndexByte(text, 0); at >= 0 {
		return refuse(lineAt(text, at), "this line has a NUL byte", "save the file as UTF-8")
	}
	if at := strings.Index(text, "<?xml"); at >= 0 {
		return refuse(lineAt(text, at), "XML is not read", "list its secrets in another file, one on each line")
	}
	if isCode = strings.Contains(text, "<?php"); isCode {
		readings = readPHP(text)
	} else {
		readings = slices.Concat(readLines(text), readDotenv(text), readProperties(text), readYAML(text))
	}
	for _, each := range readings {
		if len(each.value) > maxCredentialBytes && each.name != "" && !strings.Contains(each.value, "\n") {
			return refuse(each.line, "this value is over 4,096 bytes", "list a part of it that is enough to make the rest useless")
		}
	}
	return readings, isCode, nil
}

var (
	assignment   = regexp.MustCompile(`^(?:(?i:export|set|-)\s+)?["']?([\w.$:-]+?)["']?\s*(?:=>|[=:])\s*(.*)$`)
	lateComment  = regexp.MustCompile(`\s+(?:#|;|//).*`)
	wholeComment = regexp.MustCompile(`^(?:#|;|//)(?:\s|$)`)
	leadingQuote = regexp.MustCompile(`^"([^"]*)"|^'([^']*)'|^[“‘](.*?)[”’]`)
)

// readLines takes each line as it stands, and what follows its name, with and without a comment and quotes.
// It also has the libraries read each line alone, as one odd line makes them refuse a whole file.
func readLines(text string) (readings []reading) {
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" || wholeComment.MatchString(line) {
			continue
		}
		name, values := "", []string{line}
		if match := assignment.FindStringSubmatch(line); match != nil {
			name, values = match[1], []string{match[2], line}
		}
		bare := lateComment.ReplaceAllString(values[0], "")
		values = append(values, bare, strings.TrimRight(bare, ",;"), strings.Trim(bare, `"'`))
		if match := leadingQuote.FindStringSubmatch(values[0]); match != nil {
			values = append(values, strings.Join(match[1:], ""))
		}
		for _, each := range slices.Concat(readDotenv(line), readProperties(line), readYAML(line)) {
			// As a whole line, "[client]" is a heading and not a list.
			if line[0] != '[' {
				readings = append(readings, reading{cmp.Or(each.name, name), each.value, i + 1})
			}
		}
		for _, value := range serverconf.Unique(values) {
			readings = append(readings, reading{name, value, i + 1})
		}
	}
	return readings
}

// withLines is for libraries that give no lines. Each name gets the first line that starts with it.
func withLines(text string, values map[string]string) (readings []reading) {
	lines := map[string]int{}
	for i, line := range slices.Backward(strings.Split(text, "\n")) {
		if match := assignment.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			lines[match[1]] = i + 1
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		// Without this, each sentence would be a name and a value.
		if lines[name] > 0 {
			readings = append(readings, reading{name, values[name], lines[name]})
		}
	}
	return readings
}

func readDotenv(text string) []reading {
	values, _ := godotenv.Unmarshal(text)
	return withLines(text, values)
}

func readProperties(text string) []reading {
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	loaded, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil
	}
	return withLines(text, loaded.Map())
}

// readYAML reads JSON too.
func readYAML(text string) (readings []reading) {
	var visit func(name string, node *yaml.Node)
	visit = func(name string, node *yaml.Node) {
		if node.Kind == yaml.ScalarNode {
			readings = append(readings, reading{name, strings.TrimSpace(node.Value), node.Line})
		}
		for i, child := range node.Content {
			if node.Kind != yaml.MappingNode {
				visit(name, child)
			} else if i%2 == 1 {
				visit(node.Content[i-1].Value, child)
			}
		}
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err == io.EOF {
			return readings
		} else if err != nil {
			return nil
		}
		visit("", &document)
	}
}
