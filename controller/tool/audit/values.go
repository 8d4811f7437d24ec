package audit

// This file picks what to search for by rules of its own, from the files' raw text. It shares no
// judgement with the code that removes credentials, so that a gap in that code shows.

import (
	"crypto/md5"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/controller/task/secrets"
)

// value is a word of the admin's.
type value struct {
	text, place, directive string
	// isSecret means that a decoy which holds it fails the audit. Others are only listed.
	isSecret bool
	// suspicion orders that list.
	suspicion int
}

var (
	rawWord    = regexp.MustCompile(`"[^"]*"|'[^']*'|[^\s"';,(){}]+`)
	secretName = regexp.MustCompile(`(?i)(password|passphrase|secret|[-_.](token|key|pass|pw|auth|salt))$`)
	// As a line's first word, names that end in "key" or "pass" are directives that take a path or an address.
	secretDirective = regexp.MustCompile(`(?i)(password|passphrase|secret|-pw)$`)
	// These put digests and site keys into every page, on purpose.
	meantForAll = regexp.MustCompile(`(?i)security-policy|^\W*(export\s+|define\W+)?(\w*(public|publishable|site_?key)|vite_|mix_|react_app_)`)
	unbroken    = regexp.MustCompile(`[A-Za-z0-9]{20,}`)
	oneWord     = regexp.MustCompile(`^[A-Za-z][a-z]{0,11}$`)
	// A table of these has the extension ".key" before one.
	mediaType = regexp.MustCompile(`^(application|audio|font|image|text|video)/[a-z][a-z\d.+-]*$`)
	// Paths, patterns, addresses, options, and the names of headers and variables.
	structured = regexp.MustCompile(`^[/^$]|[ :.]|=.|^[a-z]+/[a-z]|^[A-Z_]+$|^[a-z]+(_[a-z]+)+$|^([A-Z][a-z]*-?){2,}$`)
	pairSign   = regexp.MustCompile(`^([\w.-]+)\s*[=:]\s*`)
)

// changes counts how often a text goes from a letter to a digit or back, or from a small letter to a capital.
func changes(text string) (count int) {
	isDigit := func(letter byte) bool { return letter >= '0' && letter <= '9' }
	for i := 1; i < len(text); i++ {
		if isDigit(text[i-1]) != isDigit(text[i]) || (text[i-1] >= 'a' && text[i] >= 'A' && text[i] <= 'Z') {
			count++
		}
	}
	return count
}

type harvest struct {
	layout *serverconf.Layout
	// shown are the sites' names, which a decoy shows whatever they look like.
	shown  string
	values []value
	index  map[string]int
}

func (h *harvest) exists(path string) bool {
	_, err := os.Lstat(h.layout.Path(strings.TrimPrefix(path, "unix:")))
	_, keyErr := os.Lstat(h.layout.KeyPath(path))
	return err == nil || keyErr == nil
}

func (h *harvest) add(found value) {
	if at, isKnown := h.index[found.text]; isKnown && found.isSecret && !h.values[at].isSecret {
		h.values[at] = found
	} else if !isKnown && len(found.text) >= minDistinctBytes {
		h.index[found.text], h.values = len(h.values), append(h.values, found)
	}
}

// addWords takes a line's words. Without a directive, it takes only those that seem to be secrets.
// A setting's first word is a name like any other.
func (h *harvest) addWords(place, directive string, words []string, isSetting bool) {
	isPublic, name := meantForAll.MatchString(strings.Join(words, " ")), ""
	for i, word := range words {
		if strings.Trim(word, "=!>~") == "" {
			continue
		}
		isNamed := secretName.MatchString(name) && !mediaType.MatchString(word) && (i > 1 || isSetting || secretDirective.MatchString(name))
		name = word
		if len(word) < minDistinctBytes || (i == 0 && !unbroken.MatchString(word)) {
			continue
		}
		isPath := strings.ContainsAny(word, "/.") && h.exists(word)
		couldBeSecret := !isPublic && !isPath && !strings.Contains(h.shown, strings.ToLower(word))
		found := value{text: word, place: place, directive: directive, suspicion: 100 * changes(word) / len(word)}
		if isNamed && couldBeSecret && !strings.ContainsAny(word, "$%") && !strings.HasPrefix(word, "env=") {
			// An ordinary word is in any server's memory, so finding it shows nothing.
			found.isSecret, found.suspicion = !oneWord.MatchString(word), found.suspicion+100
		} else if !couldBeSecret {
			found.suspicion -= 100
		} else if structured.MatchString(word) {
			found.suspicion -= 60
		}
		if (directive != "" && i > 0) || found.isSecret {
			h.add(found)
		}
		for _, run := range unbroken.FindAllString(word, -1) {
			if couldBeSecret && changes(run)*5 >= len(run)*2 {
				h.add(value{text: run, place: place, directive: directive, isSecret: true})
			}
		}
	}
}

func (h *harvest) addText(path, text string, isSettings bool) {
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimLeft(line, "# \t")
		if isSettings {
			line = pairSign.ReplaceAllString(strings.TrimPrefix(line, "export "), "$1 ")
		}
		words := rawWord.FindAllString(line, -1)
		for at, word := range words {
			words[at] = strings.Trim(word, `"'`)
		}
		h.addWords(fmt.Sprintf("%s:%d", path, i+1), "", words, isSettings)
	}
}

// asShipped returns a test for a file that is as Debian's package has it, and so is public.
func asShipped() func(path string, content []byte) bool {
	listing, _ := exec.Command("dpkg-query", "--show", "--showformat=${Conffiles}\n").Output()
	return func(path string, content []byte) bool {
		path, _ = filepath.EvalSymlinks(path)
		return strings.HasPrefix(path, "/usr/share/modsecurity-crs/") ||
			strings.Contains(string(listing), fmt.Sprintf(" %s %x", path, md5.Sum(content)))
	}
}

// harvestValues returns the distinct words of the configuration, and what seems secret in the files beside it.
func harvestValues(layout *serverconf.Layout, secretsFiles []string) []value {
	h := &harvest{layout: layout, index: map[string]int{}}
	for _, site := range layout.Sites {
		h.shown += strings.Join(site.Names, " ") + " "
	}
	isShipped, shipped, texts := asShipped(), map[string]bool{}, map[string]string{}
	for _, path := range layout.Files {
		content, _ := serverconf.ReadFile(path)
		shipped[path], texts[path] = !layout.Server.DumpHidesFiles && isShipped(path, content), string(content)
	}
	for _, statement := range layout.Statements {
		if words := statement.Words; statement.IsEntry && !shipped[statement.File] {
			h.addWords(statement.Place(), statement.Directive(), append([]string{"", ""}, words...), false)
		} else if !shipped[statement.File] {
			h.addWords(statement.Place(), statement.Directive(), words, false)
		}
	}
	// The raw text has what no dump does: comments, and sections that are switched off.
	for _, path := range layout.Files {
		if !shipped[path] {
			h.addText(path, texts[path], false)
		}
	}
	for _, path := range append(secrets.ApplicationFiles(layout.Roots()), secretsFiles...) {
		text, _ := secrets.ReadText(path)
		h.addText(path, text, true)
	}
	return h.values
}
