package trap

// This file writes the table that workers map. hp-lib/src/table.h describes it.

import (
	"encoding/binary"
	"slices"
	"strings"

	"kipper/controller/common/automaton"
)

const tableMagic = 0x31707274

// Site is what a worker must know of one host name.
type Site struct {
	// Name is empty for every name that no other has.
	Name string
	// AnswersAll means that a missing page there has the status 200.
	AnswersAll bool
	// Off says why, by the ids of the traps that are off there.
	Off map[string]string
	// Root is its document root, if that is known.
	Root string
}

type tableAutomaton struct {
	Classes     [256]uint8
	Start, Dead uint32
}

type tableHead struct {
	Magic, Checksum                    uint32
	TokenSalt                          uint64
	Rules, RuleCount, Sites, SiteCount uint32
	HeaderStarts                       [256]bool
	Automata                           [slotFirstHeader + 1]tableAutomaton
}

type tableWriter struct {
	words []uint32
	texts map[string]uint32
}

func (w *tableWriter) add(words ...uint32) (place uint32) {
	place, w.words = uint32(len(w.words)), append(w.words, words...)
	return place
}

func (w *tableWriter) list(words []uint32) uint32 {
	if len(words) == 0 {
		return 0
	}
	return w.add(append([]uint32{uint32(len(words))}, words...)...)
}

// text gives the same place for the same text, by which a worker tells traps apart.
func (w *tableWriter) text(text string) uint32 {
	if w.texts[text] == 0 {
		words := make([]uint32, len(text)/4+1)
		_, _ = binary.Decode([]byte(text+"\x00\x00\x00\x00"), binary.LittleEndian, words)
		w.texts[text] = w.add(words...)
	}
	return w.texts[text]
}

func flag(isSet bool) uint32 {
	if isSet {
		return 1
	}
	return 0
}

func (w *tableWriter) automaton(source *automaton.Automaton) tableAutomaton {
	var hits [][]uint32
	for _, state := range source.States {
		hits = append(hits, []uint32{w.list(state.AtEnd), w.list(state.Now)})
	}
	written, places := tableAutomaton{Classes: source.Classes}, make([]uint32, len(source.States))
	for _, wantsSpecial := range []bool{false, true} {
		for number, state := range source.States {
			if isSpecial := number == automaton.Dead || len(state.Now) > 0; isSpecial == wantsSpecial {
				w.add(hits[number]...)
				places[number] = w.add(make([]uint32, len(state.Next))...)
			}
		}
	}
	for number, state := range source.States {
		for class, next := range state.Next {
			w.words[int(places[number])+class] = places[next]
		}
	}
	// The dead state has the lowest number, and so is the first of the special ones.
	written.Start, written.Dead = places[source.Start], places[automaton.Dead]
	return written
}

func (w *tableWriter) rule(rule Rule) []uint32 {
	var names [maxHeaders]uint32
	for i, name := range rule.headerNames {
		names[i] = w.text(name)
	}
	return slices.Concat(
		[]uint32{w.text(rule.Trap.ID), uint32(rule.Place), w.text(" " + strings.Join(rule.methods, " ") + " "), uint32(rule.slots())},
		names[:], []uint32{flag(rule.ByPath()), flag(rule.Answers)})
}

// Table takes the site without a name first.
func (s *Set) Table(sites []Site, tokenSalt uint64) []byte {
	head := tableHead{Magic: tableMagic, TokenSalt: tokenSalt, RuleCount: uint32(len(s.rules)), SiteCount: uint32(len(sites))}
	w := &tableWriter{words: make([]uint32, binary.Size(head)/4), texts: map[string]uint32{}}
	var rules, siteWords []uint32
	for _, rule := range s.rules {
		rules = append(rules, w.rule(rule)...)
	}
	for _, site := range sites {
		var off []uint32
		for id := range site.Off {
			off = append(off, w.text(id))
		}
		siteWords = append(siteWords, w.text(site.Name), flag(site.AnswersAll), w.list(off))
	}
	head.Rules, head.Sites = w.add(rules...), w.add(siteWords...)
	for part, each := range s.automata {
		head.Automata[part] = w.automaton(each)
	}
	headers := s.automata[slotFirstHeader]
	start := headers.States[headers.Start]
	for first, class := range headers.Classes {
		head.HeaderStarts[first] = len(start.Now) > 0 || start.Next[class] != automaton.Dead
	}

	// Each has a fixed size, so none of this can fail.
	table, _ := binary.Append(nil, binary.LittleEndian, w.words)
	_, _ = binary.Encode(table, binary.LittleEndian, head)
	for word := range slices.Chunk(table, 4) {
		head.Checksum -= binary.LittleEndian.Uint32(word)
	}
	_, _ = binary.Encode(table, binary.LittleEndian, head)
	return table
}
