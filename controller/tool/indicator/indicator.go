// Package indicator lists what others can watch for: the addresses, URLs, domains and files of incidents.
package indicator

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"kipper/controller/recorder/store"
)

const maxIndicators = 1_000_000

// The types, as STIX names them.
const ipv4, ipv6, link, domain, file = "ipv4-addr", "ipv6-addr", "url", "domain-name", "file"

// The roles say what a value was to its incident.
const (
	source         = "source"
	doubtfulSource = "doubtful source"
	contacted      = "contacted"
	named          = "named"
	written        = "written"
)

type key struct{ Type, Value, Role string }

// Indicator is one value in one role.
type Indicator struct {
	key
	First, Last time.Time
	Incidents   int
	// Context is the flaw, the command or the path of the newest incident that has it.
	LastIncident, Context string
}

// Gather leaves out the admin's own tests. Unless allSources is set, it only counts the sources that are not safe to block.
func Gather(records *store.Store, filter store.Filter, allSources bool) (_ []*Indicator, doubtful int, err error) {
	ids, err := records.IDs(filter)
	if err != nil {
		return nil, 0, err
	}
	found := map[key]*Indicator{}
	for _, id := range ids {
		story, err := records.Story(id)
		if errors.Is(err, store.ErrUnknown) || story.Test {
			continue
		} else if err != nil {
			return nil, 0, err
		}
		for _, seen := range sightingsIn(story) {
			if found[seen.key] == nil {
				found[seen.key] = &Indicator{key: seen.key, First: seen.time}
			}
			found[seen.key].add(id, seen)
		}
		if len(found) > maxIndicators {
			return nil, 0, errors.New("there are over a million indicators\nhint: take fewer incidents, as with --since")
		}
	}
	maps.DeleteFunc(found, func(each key, _ *Indicator) bool {
		if each.Role != doubtfulSource || allSources {
			return false
		}
		if found[key{each.Type, each.Value, source}] == nil {
			doubtful++
		}
		return true
	})
	return slices.SortedFunc(maps.Values(found), func(a, b *Indicator) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Value, b.Value), cmp.Compare(a.Role, b.Role))
	}), doubtful, nil
}

func (i *Indicator) add(incident string, seen sighting) {
	if i.LastIncident != incident {
		i.Incidents, i.LastIncident, i.Context = i.Incidents+1, incident, seen.context
	}
	if seen.time.Before(i.First) {
		i.First = seen.time
	}
	if seen.time.After(i.Last) {
		i.Last = seen.time
	}
}
