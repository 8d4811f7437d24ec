package audit

// This file holds each of a decoy's files against what an anonymous visitor gets now.

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/listing"
	"kipper/controller/monitor/handoff"
	"kipper/controller/task/secrets"
	"kipper/controller/task/snapshot"
	"kipper/decoy-images/honey"
)

// siteFiles are the files that a decoy has beyond the base image and the server's libraries.
type siteFiles struct {
	layer string
	// claims has each file that is not made up, with the answer that it is said to be. That is zero if none is named.
	claims map[string]snapshot.Answer
}

// listSiteFiles goes by what is in the layer, and not by what its builder says that it wrote.
func listSiteFiles(shown handoff.Inspection) (siteFiles, error) {
	layer, err := listing.Read[listing.Layer](shown.Listing)
	if err != nil {
		return siteFiles{}, err
	}
	madeUp, said := map[string]bool{}, map[string]snapshot.Answer{}
	if err := linux.InRoot(shown.Root, func() error {
		resolved := func(path string) string {
			dir, _ := filepath.EvalSymlinks(filepath.Dir(path))
			return filepath.Join(dir, filepath.Base(path))
		}
		for path := range layer.Planted {
			madeUp[resolved(path)] = true
		}
		for path, answer := range layer.Content {
			said[resolved(path)] = answer
		}
		return nil
	}); err != nil {
		return siteFiles{}, err
	}
	found := siteFiles{layer.Dir, map[string]snapshot.Answer{}}
	return found, fs.WalkDir(os.DirFS(found.layer), ".", func(name string, entry fs.DirEntry, err error) error {
		if answer, isContent := said["/"+name]; err == nil && entry.Type().IsRegular() && (isContent || !madeUp["/"+name]) {
			found.claims["/"+name] = answer
		}
		return err
	})
}

type fileCheck struct {
	siteFiles
	visitor *snapshot.Visitor
	filter  secrets.ContentFilter
	seed    maphash.Seed

	mutex sync.Mutex // guards the rest
	// publicWords are those of all pages that the visitor got, and novelWords those that a page of the decoy's has alone.
	publicWords map[uint64]bool
	novelWords  map[string][]uint64
	faults      map[string]string
}

// check says what is wrong with each file that a visitor does not get.
func (s siteFiles) check(ctx context.Context, visitor *snapshot.Visitor, filter secrets.ContentFilter) (findings []Finding, err error) {
	c := &fileCheck{
		siteFiles: s, visitor: visitor, filter: filter, seed: maphash.MakeSeed(),
		publicWords: map[uint64]bool{}, novelWords: map[string][]uint64{}, faults: map[string]string{},
	}
	byURL := map[string][]string{}
	for path, answer := range s.claims {
		byURL[answer.URL] = append(byURL[answer.URL], path)
	}
	_, err = snapshot.InParallel(ctx, slices.Collect(maps.Keys(byURL)), func(ctx context.Context, address string) (*struct{}, error) {
		return nil, c.checkURL(ctx, address, byURL[address])
	})
	if err != nil {
		return nil, err
	}
	for path, words := range c.novelWords {
		if slices.ContainsFunc(words, func(word uint64) bool { return !c.publicWords[word] }) {
			c.faults[path] = "it has words that a visitor finds nowhere"
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.faults)) {
		printable := func(text string) string { return incident.Printable([]byte(text)) }
		place := printable(cmp.Or(s.claims[path].URL, path)) + ": " + printable(c.faults[path])
		findings = append(findings, Finding{Kind: "file", Place: place, Survived: []string{"file " + printable(path)}})
	}
	return findings, nil
}

func (c *fileCheck) checkURL(ctx context.Context, address string, paths []string) error {
	response, failure := c.visitor.Get(ctx, address)
	c.filter.ReplaceGenerated(response.Body)
	for _, path := range paths {
		content, err := os.ReadFile(filepath.Join(c.layer, path))
		if err != nil {
			return err
		}
		isPage := strings.HasPrefix(path, honey.PagesDir+"/")
		if isPage {
			_, content, _ = bytes.Cut(content, []byte("\r\n\r\n"))
		}
		c.mutex.Lock()
		switch {
		case address == "":
			c.faults[path] = "no answer of the server's accounts for it"
		case failure != nil:
			c.faults[path] = fmt.Sprintf("it cannot be checked: %v", failure)
		case response.Status != c.claims[path].Status:
			c.faults[path] = fmt.Sprintf("a visitor gets status %d", response.Status)
		case isPage || strings.Contains(response.Header.Get("Content-Type"), "html"):
			c.compareWords(path, content, response.Body)
		case !bytes.Equal(content, response.Body):
			c.faults[path] = "a visitor gets other bytes"
		}
		c.mutex.Unlock()
	}
	return ctx.Err()
}

// Times and nonces differ from one request to the next. A page may have this many that a visitor's lacks, and a tenth of its words.
const maxPassingWords = 20

var timeWord = regexp.MustCompile(`\d|^.{1,3}$|^(Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day$`)

func wordsOf(page []byte) map[string]bool {
	words := map[string]bool{}
	for word := range bytes.FieldsFuncSeq(page, func(letter rune) bool { return !unicode.IsLetter(letter) && !unicode.IsDigit(letter) }) {
		words[string(word)] = true
	}
	return words
}

// compareWords is for a page, which can change with the time, and can show parts of other pages by turns.
// A word counts as a nonce if the visitor's page has another of its length in its stead.
func (c *fileCheck) compareWords(path string, decoys, visitors []byte) {
	old, fresh, replacements := wordsOf(decoys), wordsOf(visitors), map[int]int{}
	for word := range fresh {
		c.publicWords[maphash.String(c.seed, word)] = true
		if !old[word] {
			replacements[len(word)]++
		}
	}
	allowed := maxPassingWords + len(fresh)/10
	for word := range old {
		switch {
		case fresh[word]:
		case allowed > 0 && timeWord.MatchString(word):
			allowed--
		case allowed > 0 && replacements[len(word)] > 0:
			allowed--
			replacements[len(word)]--
		default:
			c.novelWords[path] = append(c.novelWords[path], maphash.String(c.seed, word))
		}
	}
}
