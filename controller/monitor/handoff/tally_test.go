package handoff

import (
	"fmt"
	"testing"

	"kipper/controller/common/calls"
)

func TestReasonsAreBoundedWhateverThePatch(t *testing.T) {
	var tally Tally
	for _, patch := range []string{"a", "b"} {
		for reason := range 300 {
			tally.add(calls.Count{Patch: patch, Reason: fmt.Sprint(reason)}, 1)
		}
	}
	byReason := map[string]int64{}
	for _, each := range tally.Read().Counts {
		byReason[each.Reason] += each.Count
	}
	if len(byReason) != 257 || byReason["255"] != 2 || byReason["other reasons"] != 88 {
		t.Errorf("got %d reasons, and %d attempts with others", len(byReason), byReason["other reasons"])
	}
}
