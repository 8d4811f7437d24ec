package serverconf

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/serverhost"
)

const (
	dumpTimeout  = 2 * time.Minute
	maxDumpBytes = 256 << 20
)

// Source says where a configuration is, and how to run the program that reads it.
type Source struct {
	Server           *Kind
	Executable, File string
	Home             serverhost.Host
	// Launches are tried in order, until one gives a dump.
	Launches []Launch
}

// Launch is one way to run the server's program.
type Launch struct {
	Identity
	// Arguments are those that the running server has, if they are known.
	Arguments []string
}

// Dump is what a server printed of its configuration, and the command line that made it do so.
type Dump struct {
	Command          []string
	Output, Messages string
}

// Read has the server check and dump its configuration as it now is on disk.
func Read(source Source) (config *Config, err error) {
	if err := source.Home.Within(func() error {
		_, err := os.Stat(source.File)
		return err
	}); err != nil {
		return nil, fmt.Errorf("reading %s's configuration: %w\nhint: set config_file in [[server]]", source.Server.Name, err)
	}
	for _, launch := range source.Launches {
		if config, err = source.read(launch); err == nil {
			return config, nil
		}
	}
	return nil, fmt.Errorf("%s cannot read its configuration: %w\nhint: put that file right; the server's own check shows the whole message",
		source.Server.Name, err)
}

func (s Source) read(launch Launch) (config *Config, err error) {
	var line []string
	if err := s.Home.Within(func() (err error) {
		line, err = s.Server.DumpCommand(s, launch)
		return err
	}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), dumpTimeout, errors.New("it took over 2 minutes"))
	defer cancel()
	var output, messages boundedText
	if err := run(ctx, s.Home, launch.Identity, line, &output, &messages); err != nil {
		return nil, errors.Join(context.Cause(ctx), fmt.Errorf("%s (%w)", s.Server.withoutValues(messages.String()), err))
	}
	err = s.Home.Within(func() (err error) {
		config, err = s.Server.Parse(s.File, Dump{line, output.String(), messages.String()})
		return err
	})
	return config, err
}

// Parse reads the server's dump of a main file.
func (k *Kind) Parse(file string, dump Dump) (*Config, error) {
	config := &Config{Server: k, Files: []string{file}, Base: "/"}
	if err := k.AddStatements(config, dump); err != nil {
		return nil, err
	}
	if len(config.Statements) == 0 {
		return nil, errors.New("its dump holds no statement")
	}
	return config, nil
}

type boundedText struct{ strings.Builder }

func (b *boundedText) Write(data []byte) (int, error) {
	if b.Len()+len(data) > maxDumpBytes {
		return 0, errors.New("its dump is over 256 MiB")
	}
	return b.Builder.Write(data)
}

var quotedValue = regexp.MustCompile(`"[^"\n]*"|'[^'\n]*'`)

// withoutValues shortens a server's complaint. What it quotes could be a credential, unless it is a file's path.
func (k *Kind) withoutValues(messages string) string {
	starts := strings.Join(slices.Concat(k.Chatter, []string{`.*\[(\w*:)?warn\]`}), "|")
	chatter := regexp.MustCompile(`(?m)^(` + starts + `).*\n|^\d{4}[-/]\d\d[-/]\d\d \S+ (\[emerg\] \S+ )?`)
	lines := strings.Split(strings.TrimSpace(chatter.ReplaceAllString(messages, "")), "\n")
	return string(quotedValue.ReplaceAllFunc([]byte(strings.Join(lines[:min(len(lines), 2)], " ")), func(quoted []byte) []byte {
		if end := bytes.LastIndexByte(quoted, '/'); quoted[1] == '/' && end > 1 {
			if _, err := os.Stat(string(quoted[1:end])); err == nil {
				return quoted
			}
		}
		return []byte(`"…"`)
	}))
}
