package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

// ReadText reads a file of settings as an editor has saved it.
func ReadText(file io.Reader) ([]byte, error) {
	// Editors on Windows add a byte order mark, and some save UTF-16.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err == nil && len(text) > maxFileBytes {
		err = errors.New("the file is over 1 MiB")
	}
	return text, err
}

// Decode sets the fields that the text has. Its errors name the line, and the key that was likely meant.
func Decode(text []byte, target any) error {
	if err := checkKeyCount(text); err != nil {
		return err
	}
	return explain(toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(target), reflect.TypeOf(target).Elem())
}

// Load reads and checks a file.
func Load(path string) (*Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the configuration: %w\nhint: name the file with --config", err)
	}
	defer file.Close()
	text, err := ReadText(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	config, err := Parse(text)
	if err == nil {
		err = withLines(config.checkDisabled(), text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Parse reads and checks a file's text.
func Parse(text []byte) (*Config, error) {
	config := Default()
	if err := config.Override(text); err != nil {
		return nil, err
	}
	return &config, nil
}

// Override sets the keys that the text has, and checks the result.
func (c *Config) Override(text []byte) error {
	if err := Decode(text, c); err != nil {
		return err
	}
	if c.Network.Ports == nil {
		c.Network.Ports = slices.Clone(defaultPorts)
	}
	for i := range c.Servers {
		server := &c.Servers[i]
		server.User = cmp.Or(server.User, "www-data")
		server.ConfigFile = cmp.Or(server.ConfigFile, server.Kind().Setup.ConfigFile)
		server.ReexecInterval = cmp.Or(server.ReexecInterval, Duration{Duration: time.Hour})
	}
	return withLines(c.check(), text)
}

var wrongType = regexp.MustCompile(`cannot decode TOML (.+) into struct field \S+ of type (?:config\.)?(.+)`)

// explain gives the line and the key, but not the line's text, which could be a secret.
func explain(err error, table reflect.Type) error {
	var unknown *toml.StrictMissingError
	var malformed *toml.DecodeError
	switch {
	case errors.As(err, &unknown):
		key := unknown.Errors[0].Key()
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("line %d: unknown key %q%s", line, strings.Join(key, "."), suggest(key, table))
	case errors.As(err, &malformed):
		line, _ := malformed.Position()
		problem := strings.TrimPrefix(malformed.Error(), "toml: ")
		return fmt.Errorf("line %d: %s", line, wrongType.ReplaceAllString(problem, "this key takes a value of type $2, not a TOML $1"))
	}
	return err
}
