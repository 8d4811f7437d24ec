package indicator

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"
)

// The node's identity is the same object in every export, so its dates are fixed.
var identityCreated = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

var descriptions = map[string]string{
	source:         "Attacked a honey-patch or a trap",
	doubtfulSource: "Sent an attack, perhaps as a proxy or a misled browser",
	contacted:      "An intruder's decoy tried to reach it",
	named:          "An attacker named it in a request or a command",
	written:        "Written in an intruder's decoy",
}

type object map[string]any

func stamp(moment time.Time) string { return moment.UTC().Format("2006-01-02T15:04:05.000Z") }

// newObject's id follows from its facts, so that importing a later export updates the objects of an earlier one.
func newObject(kind string, created, modified time.Time, facts ...any) object {
	const randomLooking = 4
	id := uuid.NewHash(sha256.New(), uuid.Nil, fmt.Appendln(nil, kind, stamp(created), facts), randomLooking)
	return object{"type": kind, "spec_version": "2.1", "id": kind + "--" + id.String(), "created": stamp(created), "modified": stamp(modified)}
}

func (i *Indicator) pattern() string {
	property := "value"
	if i.Type == file {
		property = "hashes.'SHA-256'"
	}
	return fmt.Sprintf("[%s:%s = '%s']", i.Type, property, strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(i.Value))
}

func (i *Indicator) objects(node object) (indicator, sighting object) {
	indicator = newObject("indicator", i.First, i.Last, node["id"], i.key)
	indicator["created_by_ref"], indicator["name"], indicator["description"] = node["id"], i.Value, descriptions[i.Role]+": "+i.Context
	indicator["pattern"], indicator["pattern_type"], indicator["valid_from"] = i.pattern(), "stix", stamp(i.First)
	indicator["indicator_types"] = []string{"malicious-activity"}
	if i.Role == doubtfulSource || i.Role == named {
		indicator["indicator_types"] = []string{"anomalous-activity"}
	}
	sighting = newObject("sighting", i.First, i.Last, indicator["id"])
	sighting["created_by_ref"], sighting["sighting_of_ref"], sighting["where_sighted_refs"] = node["id"], indicator["id"], []any{node["id"]}
	sighting["first_seen"], sighting["last_seen"], sighting["count"] = stamp(i.First), stamp(i.Last), i.Incidents
	return indicator, sighting
}

// WriteSTIX writes a bundle of STIX 2.1: the node, and for each value an indicator and its sighting.
func WriteSTIX(output io.Writer, nodeName string, indicators []*Indicator) error {
	node := newObject("identity", identityCreated, identityCreated, nodeName)
	node["name"], node["identity_class"] = "Kipper on "+nodeName, "system"
	// The buffer keeps the first failure for Flush.
	buffer := bufio.NewWriter(output)
	write := func(separator string, each object) {
		line, _ := json.Marshal(each)
		fmt.Fprintf(buffer, "%s\n%s", separator, line)
	}
	write(fmt.Sprintf(`{"type":"bundle","id":"bundle--%s","objects":[`, uuid.New()), node)
	for _, each := range indicators {
		indicator, sighting := each.objects(node)
		write(",", indicator)
		write(",", sighting)
	}
	fmt.Fprintln(buffer, "\n]}")
	return buffer.Flush()
}
