package automaton

import (
	"errors"
	"regexp/syntax"
	"slices"

	"golang.org/x/text/encoding/charmap"
)

// Compile takes an expression in Go's syntax that must match a whole text. It is read as bytes: é stands
// for its two in UTF-8, and \xE9 for that one. A dot matches any byte.
func Compile(expression string) (*Automaton, error) {
	// Latin-1 decodes every byte, as the rune of its number.
	bytewise, _ := charmap.ISO8859_1.NewDecoder().String(expression)
	parsed, err := syntax.Parse(bytewise, syntax.Perl|syntax.DotNL)
	if err != nil {
		return nil, err
	}
	compiled, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(compiled.Inst, looksAround) {
		return nil, errors.New(`\b, \B and (?m) cannot be used`)
	}
	whole, err := program{compiled}.determinise()
	if err != nil {
		return nil, err
	}
	return whole.shortened()
}

func looksAround(inst syntax.Inst) bool {
	return inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
}

type program struct{ *syntax.Prog }

// threads are the instructions that wait for a byte or for the end, each as the rune of its number
// above firstThread. Being text, they can be a map's key.
type threads string

// Runes from here on have no gap for surrogates.
const firstThread = 0x10000

func (p program) closure(from []uint32, holds syntax.EmptyOp) threads {
	var waiting []rune
	for seen := map[uint32]bool{}; len(from) > 0; {
		at := from[0]
		if from = from[1:]; seen[at] {
			continue
		}
		seen[at] = true
		switch inst := &p.Inst[at]; {
		case inst.Op == syntax.InstAlt || inst.Op == syntax.InstAltMatch:
			from = append(from, inst.Out, inst.Arg)
		case inst.Op == syntax.InstCapture || inst.Op == syntax.InstNop,
			inst.Op == syntax.InstEmptyWidth && syntax.EmptyOp(inst.Arg)&^holds == 0:
			from = append(from, inst.Out)
		default:
			waiting = append(waiting, firstThread+rune(at))
		}
	}
	slices.Sort(waiting)
	return threads(waiting)
}

func (t threads) places() (places []uint32) {
	for _, thread := range t {
		places = append(places, uint32(thread-firstThread))
	}
	return places
}

func (p program) takes(at uint32, by byte) bool {
	return len(p.Inst[at].Rune) > 0 && p.Inst[at].MatchRune(rune(by))
}

func (p program) step(from threads, by byte) threads {
	var next []uint32
	for _, thread := range from {
		if at := uint32(thread - firstThread); p.takes(at, by) {
			next = append(next, p.Inst[at].Out)
		}
	}
	return p.closure(next, 0)
}

func (p program) labels(of threads) (state State) {
	isMatch := func(at uint32) bool { return p.Inst[at].Op == syntax.InstMatch }
	if slices.ContainsFunc(p.closure(of.places(), syntax.EmptyEndText).places(), isMatch) {
		state.AtEnd = []uint32{0}
	}
	return state
}

func (p program) determinise() (_ *Automaton, err error) {
	result := &Automaton{}
	var examples []byte
	result.Classes, examples = classify(func(b byte) (key threads) {
		var takers []rune
		for at := range p.Inst {
			if p.takes(uint32(at), b) {
				takers = append(takers, firstThread+rune(at))
			}
		}
		return threads(takers)
	})
	result.States, result.Start, err = explore("", p.closure([]uint32{uint32(p.Start)}, syntax.EmptyBeginText), examples, p.step, p.labels)
	return result, err
}

// leadingTo marks each state from which one that passes the test can be reached.
func (a *Automaton) leadingTo(test func(State) bool) []bool {
	marked, sources := make([]bool, len(a.States)), make([][]int32, len(a.States))
	var queue []int32
	for number, state := range a.States {
		for _, next := range state.Next {
			sources[next] = append(sources[next], int32(number))
		}
		if test(state) {
			queue = append(queue, int32(number))
		}
	}
	for ; len(queue) > 0; queue = queue[1:] {
		if !marked[queue[0]] {
			marked[queue[0]], queue = true, append(queue, sources[queue[0]]...)
		}
	}
	return marked
}

// shortened reports a match as soon as it is sure, and then forgets it. A union would otherwise need a
// state for each set of patterns that have matched.
func (a *Automaton) shortened() (_ *Automaton, err error) {
	const sure = -1
	canMatch := a.leadingTo(func(state State) bool { return state.AtEnd != nil })
	canFail := a.leadingTo(func(state State) bool { return state.AtEnd == nil })
	plain := func(state int32) int32 {
		switch {
		case !canMatch[state]:
			return Dead
		case !canFail[state]:
			return sure
		}
		return state
	}
	// A pattern that can begin anywhere starts over, which is where it spends most of any text.
	afterMatch := a.Start
	if plain(a.Start) == sure || slices.ContainsFunc(a.States[1:], func(state State) bool {
		return slices.ContainsFunc(state.Next, func(next int32) bool { return !canMatch[next] })
	}) {
		afterMatch = Dead
	}
	result := &Automaton{Classes: a.Classes}
	_, examples := classify(func(b byte) uint8 { return a.Classes[b] })
	result.States, result.Start, err = explore(Dead, plain(a.Start), examples, func(from int32, by byte) int32 {
		if from == sure {
			from = afterMatch
		}
		return plain(a.step(from, by))
	}, func(of int32) State {
		if of == sure {
			return State{Now: []uint32{0}}
		}
		return State{AtEnd: a.States[of].AtEnd}
	})
	return result, err
}
