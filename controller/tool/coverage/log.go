package coverage

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"io"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"strings"

	"kipper/controller/common/trap"
)

const maxLineBytes = 1 << 20

const quoted = `"((?:[^"\\]|\\.)*)"`

var (
	// The fields before the time differ between the servers' forms of the combined format.
	combined = regexp.MustCompile(`^([^\[]*(?:\[[0-9a-fA-F:.]+\][^\[]*)?)\[\d\d?/[^\]]+\] ` + quoted + ` (\d{3}) \S+(?: ` + quoted + ` ` + quoted + `)?`)
	escaped  = regexp.MustCompile(`\\(x[[:xdigit:]]{2}|.)`)
	version  = regexp.MustCompile(` HTTP/[\d.]+$`)
)

type entry struct {
	source, path string
	request      trap.Request
	status       int
}

func unescape(text string) string {
	return escaped.ReplaceAllStringFunc(text, func(escape string) string {
		if raw, err := strconv.Unquote(`"` + escape + `"`); err == nil {
			return raw
		}
		return escape
	})
}

// sourceIn takes the first field that is an address. Apache's log of virtual hosts has another before it.
func sourceIn(fields []string) string {
	for _, field := range fields {
		if address, err := netip.ParseAddr(strings.Trim(field, "[],")); err == nil {
			return address.Unmap().String()
		}
	}
	return append(fields, "-")[0]
}

func parse(line string) (_ entry, isEntry bool) {
	parts := combined.FindStringSubmatch(strings.TrimPrefix(line, "\ufeff"))
	if parts == nil {
		return entry{}, false
	}
	method, target, _ := strings.Cut(version.ReplaceAllString(unescape(parts[2]), ""), " ")
	path, _, _ := strings.Cut(target, "?")
	status, _ := strconv.Atoi(parts[3])
	headers := []trap.Header{{Name: "Referer", Value: unescape(parts[4])}, {Name: "User-Agent", Value: unescape(parts[5])}}
	return entry{sourceIn(strings.Fields(parts[1])), path, trap.NewRequest(method, target, headers...), status}, true
}

// readLog counts the lines that are not entries. A file that has only such lines is an error.
func readLog(name string, take func(entry)) (unread int, err error) {
	file := os.Stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return 0, err
		}
		defer file.Close()
	}
	buffered := bufio.NewReader(file)
	var text io.Reader = buffered
	if start, _ := buffered.Peek(2); string(start) == "\x1f\x8b" {
		if text, err = gzip.NewReader(buffered); err != nil {
			return 0, fmt.Errorf("%s: %w", name, err)
		}
	}
	lines, entries := bufio.NewScanner(text), 0
	for lines.Buffer(nil, maxLineBytes); lines.Scan(); {
		if parsed, isEntry := parse(lines.Text()); isEntry {
			entries++
			take(parsed)
		} else if strings.TrimSpace(lines.Text()) != "" {
			unread++
		}
	}
	if err := lines.Err(); err != nil {
		return 0, fmt.Errorf("%s, after %d lines: %w\nhint: a log must be whole, with lines of up to 1 MiB", name, entries+unread, err)
	}
	if entries == 0 && unread > 0 {
		return 0, fmt.Errorf("%s: none of its %d lines is in the combined format\nhint: give it an access log, as plain text or gzip", name, unread)
	}
	return unread, nil
}
