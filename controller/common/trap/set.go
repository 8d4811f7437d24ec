package trap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kipper/controller/common/automaton"
	"kipper/controller/common/config"
	"kipper/decoy-images/honey"
)

// chosenApplications is how many a host has, beside what every host answers.
const chosenApplications = 4

// Applications lists all that the traps name.
func Applications(traps []*Trap) []string {
	names := map[string]bool{}
	for _, trap := range traps {
		for _, match := range trap.Matches {
			names[match.Application] = true
		}
	}
	delete(names, "")
	return slices.Sorted(maps.Keys(names))
}

// Chosen lists the applications that the host pretends to have.
func Chosen(settings config.Traps, traps []*Trap, seed honey.Seed) []string {
	if len(settings.Applications) > 0 {
		return settings.Applications
	}
	return seed.Choose(Applications(traps), chosenApplications)
}

// Rule is one match of one trap, on this host.
type Rule struct {
	*Match
	Trap  *Trap
	Place int
	// Answers is false if it is only recorded.
	Answers bool
}

func (r Rule) slots() (slots uint8) {
	for slot, condition := range r.conditions {
		if condition != nil {
			slots |= 1 << slot
		}
	}
	return slots
}

// rank puts a rule that answers first. Of those, one that a query or a header sets off is the surer attack.
func (r Rule) rank() (rank int) {
	if !r.Answers {
		rank += 2
	}
	if r.ByPath() {
		rank++
	}
	return rank
}

// Set is traps that have been compiled together.
type Set struct {
	Traps []*Trap
	rules []Rule
	// automata are by slot. All headers share the last.
	automata [slotFirstHeader + 1]*automaton.Automaton
}

// NewSet takes the host's applications.
func NewSet(traps []*Trap, applications []string) (_ *Set, err error) {
	set := &Set{Traps: traps}
	for _, trap := range traps {
		for place := range trap.Matches {
			match := &trap.Matches[place]
			answers := match.Kinds() > 0 && (match.Application == "" || slices.Contains(applications, match.Application))
			set.rules = append(set.rules, Rule{match, trap, place, answers})
		}
	}
	slices.SortStableFunc(set.rules, func(a, b Rule) int { return cmp.Compare(a.rank(), b.rank()) })
	var patterns [len(set.automata)][]automaton.Labelled
	for number, rule := range set.rules {
		for slot, condition := range rule.conditions {
			if part := min(slot, slotFirstHeader); condition != nil {
				patterns[part] = append(patterns[part], automaton.Labelled{Automaton: condition, Label: uint32(number*slotCount + slot)})
			}
		}
	}
	for part, name := range []string{"path", "raw_path", "query", "headers"} {
		if set.automata[part], err = automaton.Union(patterns[part]); err != nil {
			return nil, fmt.Errorf("the patterns for %s do not fit together: %w", name, err)
		}
	}
	return set, nil
}

// Compile returns the traps that the settings have on. What it has had to leave out is among the problems.
func Compile(settings *config.Config, seed honey.Seed) (_ *Set, problems []error) {
	var traps []*Trap
	if settings.Traps.Enabled {
		traps, problems = Load(settings.Traps)
	}
	// Switching a trap off changes nothing else of the host.
	applications := Chosen(settings.Traps, traps, seed)
	traps = slices.DeleteFunc(traps, func(trap *Trap) bool { return slices.Contains(settings.Patches.Disabled, trap.ID) })
	set, err := NewSet(traps, applications)
	if err != nil {
		problems = append(problems, fmt.Errorf("the traps in %s are all left out, as %w", settings.Traps.Folder, err))
		set, _ = NewSet(slices.DeleteFunc(traps, func(trap *Trap) bool { return !slices.Contains(Shipped(), trap) }), applications)
	}
	return set, problems
}

// IsNoPage reports whether a status shows that a site has nothing for the public at a path.
func IsNoPage(status int) bool { return slices.Contains([]int{400, 403, 404, 410}, status) }

// Find returns the rules that match. A worker goes by the first whose trap is on for the site.
func (s *Set) Find(request Request) (found []Rule) {
	if strings.HasPrefix(request.Path, wellKnown) || strings.HasPrefix(request.RawPath, wellKnown) {
		return nil
	}
	hits, header := map[uint32]uint8{}, ""
	note := func(label uint32) {
		number, slot := label/slotCount, label%slotCount
		if names := s.rules[number].headerNames; slot < slotFirstHeader || slices.Contains([]string{"", header}, strings.ToLower(names[slot-slotFirstHeader])) {
			hits[number] |= 1 << slot
		}
	}
	for part, text := range []string{request.Path, request.RawPath, request.Query} {
		s.automata[part].Scan(text, note)
	}
	for _, each := range request.Headers {
		header = strings.ToLower(each.Name)
		s.automata[slotFirstHeader].Scan(each.Value, note)
	}
	for _, number := range slices.Sorted(maps.Keys(hits)) {
		if rule := s.rules[number]; hits[number] == rule.slots() && slices.Contains(rule.methods, request.Method) {
			found = append(found, rule)
		}
	}
	return found
}

// Covering returns the traps that take an ordinary request for the path, by any method.
func (s *Set) Covering(path string) (traps []*Trap) {
	if strings.HasPrefix(path, wellKnown) {
		return nil
	}
	s.automata[slotPath].Scan(path, func(label uint32) {
		if rule := s.rules[label/slotCount]; rule.Covers() && !slices.Contains(traps, rule.Trap) {
			traps = append(traps, rule.Trap)
		}
	})
	return traps
}
