package main

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	notForRoot = regexp.MustCompile(`^(net/http|crypto/tls|database/sql|archive/tar|kipper/redaction$|kipper/controller/(helper|recorder|task|tool)(/|$))` +
		`|sqlite|prometheus|gopacket|cobra|toml`)
	generated = regexp.MustCompile(`(?m)^// Code generated .* DO NOT EDIT\.$`)
	codeLine  = regexp.MustCompile(`(?m)^[ \t]*([^ \t\n/]|/[^/])`)
)

// linked asks go list about each package that a program links.
func linked(t *testing.T, program, format string) []string {
	output, err := exec.Command("go", "list", "-deps", "-f", format, "kipper/controller/cmd/"+program).Output()
	if err != nil || len(output) == 0 {
		t.Fatalf("go list: %v", err)
	}
	return slices.DeleteFunc(strings.Split(string(output), "\n"), func(line string) bool { return line == "" })
}

func linkedMatching(t *testing.T, program string, pattern *regexp.Regexp) []string {
	return slices.DeleteFunc(linked(t, program, "{{.ImportPath}}"), func(path string) bool { return !pattern.MatchString(path) })
}

func TestTheMonitorLinksNothingOfTheOtherProcesses(t *testing.T) {
	if found := linkedMatching(t, "kipper-monitor", notForRoot); len(found) > 0 {
		t.Errorf("it links %v", found)
	}
	inCommand := strings.Join(linkedMatching(t, "kipper", notForRoot), " ") + strings.Join(linkedMatching(t, "kipper-recorder", notForRoot), " ")
	for _, name := range []string{"net/http", "sqlite", "prometheus", "cobra", "/helper/", "/recorder/", "/task/", "/tool/"} {
		if !strings.Contains(inCommand, name) {
			t.Errorf("the search does not find %s where it is", name)
		}
	}
}

// A new module is a decision, so each is listed.
func TestTheMonitorLinksOnlyTheseModules(t *testing.T) {
	modules := slices.Compact(slices.Sorted(slices.Values(linked(t, "kipper-monitor", "{{with .Module}}{{.Path}}{{end}}"))))
	want := strings.Fields(`github.com/aperturerobotics/protobuf-go-lite github.com/checkpoint-restore/go-criu/v8 github.com/cilium/ebpf
		github.com/coreos/go-systemd/v22 golang.org/x/sys golang.org/x/time google.golang.org/protobuf kipper`)
	if !slices.Equal(modules, want) {
		t.Errorf("got %v", modules)
	}
}

func TestNoDaemonLinksTheAdminsTools(t *testing.T) {
	tools := regexp.MustCompile(`^kipper/controller/tool/|cobra`)
	for _, program := range []string{"kipper-recorder", "kipper-helper", "kipper-task", "kipper-fitter"} {
		if found := linkedMatching(t, program, tools); len(found) > 0 {
			t.Errorf("%s links %v", program, found)
		}
	}
}

type size struct{ lines, code int }

// Run it with -v for the figures of docs/architecture.md. Go's standard library is left out.
func TestTheMonitorIsSmall(t *testing.T) {
	var ours, ofGenerators, others size
	const files = `{{if not .Standard}}{{range .GoFiles}}{{$.Module.Main}} {{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	for _, line := range linked(t, "kipper-monitor", files) {
		isOurs, path, _ := strings.Cut(line, " ")
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		sum := &others
		if isOurs == "true" && generated.Match(text) {
			sum = &ofGenerators
		} else if isOurs == "true" {
			sum = &ours
		}
		sum.lines, sum.code = sum.lines+bytes.Count(text, []byte("\n")), sum.code+len(codeLine.FindAllIndex(text, -1))
	}
	t.Logf("ours %+v, generated %+v, others' %+v", ours, ofGenerators, others)
	if ours.lines == 0 || ours.lines >= 9000 {
		t.Errorf("it links %d lines that we wrote", ours.lines)
	}
	if lines := others.lines + ofGenerators.lines; others.lines == 0 || lines >= 250_000 {
		t.Errorf("it links %d lines that others or their generators wrote", lines)
	}
}
