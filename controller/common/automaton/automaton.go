// Package automaton turns any number of regular expressions into one table, which finds them all with
// one step for each byte of a text.
package automaton

import (
	"errors"
	"slices"
)

// MaxStates bounds an automaton, as a few patterns can multiply each other's states.
const MaxStates = 200_000

// ErrTooLarge means that MaxStates was passed.
var ErrTooLarge = errors.New("it needs over 200,000 states; use fewer repetitions such as .* in the middle of patterns")

// Dead is the state from which no pattern can match.
const Dead = 0

// State has the next one for each class of byte, and the labels of the patterns that match.
type State struct {
	Next []int32
	// Now hold whatever follows, and AtEnd if the text ends here.
	Now, AtEnd []uint32
}

// Automaton is deterministic. Bytes of one class lead to the same state from every state.
type Automaton struct {
	Classes [256]uint8
	States  []State
	Start   int32
}

// Scan calls found for each pattern that matches, perhaps more than once. None matches an empty text.
func (a *Automaton) Scan(text string, found func(label uint32)) {
	for at, now := 0, a.Start; text != "" && now != Dead; at++ {
		state := &a.States[now]
		for _, label := range state.Now {
			found(label)
		}
		if at == len(text) {
			for _, label := range state.AtEnd {
				found(label)
			}
			return
		}
		now = state.Next[a.Classes[text[at]]]
	}
}

// classify puts bytes with the same key into one class, and returns one byte of each.
func classify[Key comparable](keyOf func(byte) Key) (classes [256]uint8, examples []byte) {
	known := map[Key]uint8{}
	for value := range 256 {
		key := keyOf(byte(value))
		if _, isKnown := known[key]; !isKnown {
			known[key], examples = uint8(len(examples)), append(examples, byte(value))
		}
		classes[value] = known[key]
	}
	return classes, examples
}

// explore numbers the keys that lead on from a first one, and makes a state of each.
func explore[Key comparable](dead, start Key, examples []byte, step func(Key, byte) Key, labels func(Key) State) ([]State, int32, error) {
	numbers, keys := map[Key]int32{dead: Dead}, []Key{dead}
	numberOf := func(key Key) int32 {
		number, isKnown := numbers[key]
		if !isKnown {
			number, keys = int32(len(keys)), append(keys, key)
			numbers[key] = number
		}
		return number
	}
	first := numberOf(start)
	var states []State
	for len(states) < len(keys) {
		if len(keys) > MaxStates {
			return nil, 0, ErrTooLarge
		}
		key := keys[len(states)]
		state := labels(key)
		state.Next = make([]int32, len(examples))
		for class, example := range examples {
			state.Next[class] = numberOf(step(key, example))
		}
		states = append(states, state)
	}
	return states, first, nil
}

// Labelled is a compiled pattern, and what a union is to report it by.
type Labelled struct {
	*Automaton
	Label uint32
}

// Union joins them by halves, so that its time grows with the size of the result.
func Union(patterns []Labelled) (*Automaton, error) {
	switch len(patterns) {
	case 0:
		return &Automaton{States: []State{{Next: []int32{Dead}}}}, nil
	case 1:
		return patterns[0].relabelled(), nil
	}
	left, err := Union(patterns[:len(patterns)/2])
	if err != nil {
		return nil, err
	}
	right, err := Union(patterns[len(patterns)/2:])
	if err != nil {
		return nil, err
	}
	return product(left, right)
}

func (l Labelled) relabelled() *Automaton {
	result := &Automaton{l.Classes, slices.Clone(l.States), l.Start}
	for i, state := range l.States {
		label := []uint32{l.Label}
		result.States[i].Now, result.States[i].AtEnd = label[:len(state.Now)], label[:len(state.AtEnd)]
	}
	return result
}

func (a *Automaton) step(from int32, by byte) int32 { return a.States[from].Next[a.Classes[by]] }

func product(left, right *Automaton) (_ *Automaton, err error) {
	type pair [2]int32
	result := &Automaton{}
	var examples []byte
	result.Classes, examples = classify(func(b byte) [2]uint8 { return [2]uint8{left.Classes[b], right.Classes[b]} })
	result.States, result.Start, err = explore(pair{Dead, Dead}, pair{left.Start, right.Start}, examples,
		func(from pair, by byte) pair { return pair{left.step(from[0], by), right.step(from[1], by)} },
		func(of pair) State {
			one, other := left.States[of[0]], right.States[of[1]]
			return State{Now: slices.Concat(one.Now, other.Now), AtEnd: slices.Concat(one.AtEnd, other.AtEnd)}
		})
	return result, err
}
