package patchnew

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

var (
	//go:embed guards.cocci
	guardsRule []byte
	//go:embed macros.txt
	macros []byte

	startsTest = regexp.MustCompile(`^[\s}]*(else\s+)?if\s*\(`)
)

// guard is a test that logs and rejects. The rejection is the lines from first to last.
type guard struct {
	function, request string
	test, first, last int
}

// findGuards has Coccinelle parse a file, and returns the guards from its end to its start.
func (w *workspace) findGuards(file string) ([]guard, error) {
	if err := os.WriteFile(w.path("", "guards.cocci"), guardsRule, 0o600); err != nil {
		return nil, err
	}
	if err := os.WriteFile(w.path("", "macros.h"), macros, 0o600); err != nil {
		return nil, err
	}
	output, succeeded, err := w.run("", "spatch", "--very-quiet", "--no-includes", "--macro-file-builtins", "macros.h",
		"--sp-file", "guards.cocci", w.path(honey, file))
	if !succeeded {
		return nil, cmp.Or(err, fmt.Errorf("spatch failed on %s", file))
	}
	byEnd, requests := map[int]guard{}, map[string]string{}
	for line := range strings.Lines(output) {
		var each guard
		if _, err := fmt.Sscanf(line, "request %s %s", &each.function, &each.request); err == nil {
			// The shortest is the function's own, and not a subrequest or a parent.
			if known := requests[each.function]; known == "" || len(each.request) < len(known) {
				requests[each.function] = each.request
			}
		} else if _, err := fmt.Sscanf(line, "guard %s %d %d %d", &each.function, &each.test, &each.first, &each.last); err == nil {
			// A rejection belongs to the innermost test, and starts after the last message.
			if known := byEnd[each.last]; cmp.Or(each.test-known.test, each.first-known.first) > 0 {
				byEnd[each.last] = each
			}
		}
	}
	guards := slices.SortedFunc(maps.Values(byEnd), func(a, b guard) int { return b.last - a.last })
	for i := range guards {
		guards[i].request = requests[guards[i].function]
	}
	return guards, nil
}

// addHooks edits each new guard. If there is none, its error says what the fix does instead.
func (w *workspace) addHooks(id string) (hooks []Hook, err error) {
	why, rank := "", -1
	explain := func(closeness int, format string, arguments ...any) {
		if closeness > rank {
			why, rank = fmt.Sprintf(format, arguments...), closeness
		}
	}
	explain(0, "it adds no test, but changes what the code does, so no branch marks an attack")
	for _, file := range w.source.files {
		added, err := w.newLines(file)
		if err != nil {
			return nil, err
		}
		content, err := os.ReadFile(w.path(honey, file))
		if err != nil {
			return nil, err
		}
		lines := strings.SplitAfter(string(content), "\n")
		for _, number := range slices.Sorted(maps.Keys(added)) {
			if startsTest.MatchString(lines[number-1]) {
				explain(1, "its new test at %s:%d does not both log and reject", file, number)
			}
		}
		if len(added) == 0 || !strings.HasSuffix(file, ".c") {
			continue
		}
		guards, err := w.findGuards(file)
		if err != nil {
			return nil, err
		}
		before := len(hooks)
		for _, each := range guards {
			isInside := func(line int) bool { return each.test < line && line < each.first }
			switch rejection := strings.Join(lines[min(each.first-1, each.last):each.last], ""); {
			case !added[each.test] && slices.ContainsFunc(slices.Collect(maps.Keys(added)), isInside):
				explain(2, "it changes the old test at %s:%d, whose branch other requests take too", file, each.test)
			case !added[each.test]:
			case each.request == "" || !w.source.server.Tree.HandlesRequests.MatchString(file):
				explain(3, "its new test at %s:%d, in %s, has no HTTP request at hand", file, each.test, each.function)
			case each.first > each.last || each.first == each.test || strings.Count(rejection, "{") != strings.Count(rejection, "}"):
				explain(4, "the rejection at %s:%d shares its line or its block with other code", file, each.last)
			default:
				lines = slices.Replace(lines, each.first-1, each.last, each.hook(id, lines[each.first-1:each.last])...)
				hooks = slices.Insert(hooks, before, Hook{file, each.test, each.function})
			}
		}
		if len(hooks) > before {
			if err := os.WriteFile(w.path(honey, file), []byte(w.withHeader(strings.Join(lines, ""))), 0o600); err != nil {
				return nil, err
			}
		}
	}
	if len(hooks) == 0 {
		return nil, errors.New(why)
	}
	return hooks, nil
}

// hook keeps the rejection for all but a decoy. Until it is reviewed, it traps nobody.
func (g guard) hook(id string, rejection []string) []string {
	for strings.TrimSpace(rejection[0]) == "" {
		rejection = rejection[1:]
	}
	margin := rejection[0][:len(rejection[0])-len(strings.TrimLeft(rejection[0], " \t"))]
	step := "    "
	if strings.HasPrefix(margin, "\t") {
		step = "\t"
	}
	lines := []string{
		margin + "/* REVIEW: replace 0 with a trigger that no innocent request meets */\n",
		margin + fmt.Sprintf("if (!(0) || hp_fork(%q, %s) != HP_DECOY) {\n", id, g.request),
	}
	for _, line := range rejection {
		if strings.TrimSpace(line) != "" && line[0] != '#' {
			line = step + line
		}
		lines = append(lines, line)
	}
	return append(lines, margin+"}\n")
}

// withHeader includes libhp's header after the file's first, unless the adapter has done so for all.
func (w *workspace) withHeader(text string) string {
	at := strings.Index("\n"+text, "\n#include")
	if w.source.server.Tree.HasHeader || at < 0 {
		return text
	}
	at += strings.IndexByte(text[at:], '\n') + 1
	return text[:at] + "#include <hp.h>\n" + text[at:]
}
