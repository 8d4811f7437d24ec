package secrets

// This file goes through the sources of a Finder's credentials.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/serverhost"
	"kipper/redaction"
)

func (f *Finder) home() serverhost.Host { return serverhost.Host(f.server.Container) }

func (f *Finder) learnConfig(layout *serverconf.Layout) error {
	f.roots, f.passed = layout.Roots(), layout.Statements.Words("PassEnv")
	f.around = surroundings{siteNames: map[string]bool{}, folders: []string{layout.Base, filepath.Dir(layout.Files[0])}}
	for _, site := range layout.Sites {
		for _, name := range site.Names {
			f.around.siteNames[name] = true
			f.addRouting(name, true)
		}
		for _, mount := range site.Mounts {
			f.addRouting(mount.Folder, true)
		}
	}
	literals := layout.Server.Literals
	reader := configReader{recogniser: recogniser{surroundings: f.around, variable: literals.Variable}, Literals: literals}
	return f.home().Within(func() error {
		for _, statement := range slices.Concat(layout.Statements, layout.Dormant) {
			f.learnStatement(&reader, statement)
		}
		return nil
	})
}

func (f *Finder) learnStatement(reader *configReader, statement *serverconf.Statement) {
	// A table's keys are kept in lower case.
	held := forms{LowerCase: statement.IsEntry, Escaped: reader.KeepsEscapes, Compiled: strings.HasPrefix(statement.Words[0], "~")}
	finds, holdsLiterals := reader.read(statement)
	if !statement.IsEntry {
		directive := strings.ToLower(statement.Directive())
		held.Compiled = reader.WithPatterns.MatchString(directive)
		isRouting := !holdsLiterals && slices.Contains(reader.Routing, directive)
		for i := 1; isRouting && i < len(statement.Words); i++ {
			// A query, a user's name or an option could hold a variable's value for its own sake.
			if !strings.ContainsAny(statement.Words[i], "?@=") {
				f.addRouting(statement.Words[i], false)
			}
		}
	}
	for _, found := range finds {
		f.add(statement.Place, found, held)
	}
	if len(f.patterns) > 0 {
		f.addMatches(statement.Place, strings.Join(statement.Words, " "))
	}
}

func (f *Finder) addMatches(place func() string, text string) {
	for _, pattern := range f.patterns {
		for _, match := range pattern.FindAllStringSubmatch(text, -1) {
			f.add(place, find{match[min(1, len(match)-1)], true}, forms{})
		}
	}
}

// everyForm is for a listed value, which could stand anywhere.
var everyForm = forms{LowerCase: true, Escaped: true, Compiled: true}

func (f *Finder) learnFiles() (err error) {
	for i, value := range f.listed.Values {
		f.add(func() string { return fmt.Sprintf("secrets.values[%d]", i) }, find{value, true}, everyForm)
	}
	for _, path := range f.listed.Files {
		readings, isCode, failure := readListed(path)
		if failure != nil {
			err = errors.Join(err, fmt.Errorf("secrets.files: %w", failure))
		}
		for _, each := range readings {
			f.learnListed(path, each, isCode)
		}
	}
	// A container that has stopped has no files to read, and no worker that needs them.
	_ = f.home().Within(func() error {
		for _, path := range ApplicationFiles(f.roots) {
			f.learnApplication(path)
		}
		return nil
	})
	return err
}

// wholeSetting matches a reading that is a line of settings, or a heading. It is unlikely to be a secret as it stands.
var wholeSetting = regexp.MustCompile(`^(?:export\s+|-\s+)?["']?(?:[A-Z][A-Z\d_]*|[A-Za-z._$-]+)["']?\s*(?:=(?:$|[^=])|:(?:\s|$))|^\[[\w. ]+\]$`)

// learnListed allows for a file that has the site's other settings too, some of which a decoy needs as they are.
func (f *Finder) learnListed(path string, each reading, isCode bool) {
	bare, isNamedSecret := strings.Trim(each.value, `"'`), sensitiveName.MatchString(each.name)
	if each.name != "" && !isNamedSecret && (isOrdinary(bare) || f.around.isSiteName(bare) || f.around.isFile(bare)) {
		return
	}
	for _, value := range embedded(each.value) {
		f.addReading(path, each, find{value, true})
	}
	isUnlikely := (wholeSetting.MatchString(each.value) && (each.name == "" || strings.Contains(each.value, each.name))) ||
		(isCode && !isNamedSecret && len(RandomWords(bare)) == 0)
	f.addReading(path, each, find{each.value, !isUnlikely})
}

func (f *Finder) addReading(path string, of reading, found find) {
	if isKeyword(found.value) {
		return
	}
	// Editors differ in whether an accent is a character of its own.
	for _, value := range []string{found.value, norm.NFC.String(found.value), norm.NFD.String(found.value)} {
		f.add(func() string { return fmt.Sprintf("%s:%d", path, of.line) }, find{value, found.likely}, forms{LowerCase: true, Escaped: true})
	}
}

func (f *Finder) learnApplication(path string) {
	for _, each := range readApplication(path) {
		reader := recogniser{surroundings: f.around}
		reader.setting(each.name, each.value)
		for _, found := range reader.finds {
			f.addReading(path, each, found)
		}
	}
}

// learnEnvironment is for the copies that a server has made. The variables themselves are erased.
func (f *Finder) learnEnvironment(environment []string) {
	hostname, _ := os.Hostname()
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		// A decoy has the host's name, which may well be a generated one.
		if value == hostname {
			continue
		}
		place := func() string { return "the environment variable " + name }
		reader := recogniser{surroundings: f.around}
		if slices.Contains(f.passed, name) {
			reader.Named(name, value)
		} else if !redaction.HarmlessVariable.MatchString(variable) {
			reader.setting(name, value)
		}
		for _, found := range reader.finds {
			f.add(place, found, forms{})
		}
		f.addMatches(place, variable)
	}
}
