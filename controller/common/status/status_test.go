package status

import (
	"slices"
	"testing"

	"kipper/controller/common/calls"
	"kipper/controller/common/problem"
)

func TestCountsAreSummedByReasonAndForTheMetrics(t *testing.T) {
	got := arrange(calls.Status{Counts: []calls.Count{
		{Outcome: "stranger", Count: 8},
		{Server: "nginx", Patch: "a", Outcome: "refused", Reason: "late", Count: 1},
		{Server: "nginx", Patch: "a", Outcome: "refused", Reason: "busy", Count: 2},
		{Server: "nginx", Patch: "b", Outcome: "refused", Reason: "busy", Count: 4},
	}})
	if want := []Count{{"refused", "busy", 6}, {"refused", "late", 1}, {"stranger", "", 8}}; !slices.Equal(got.Counts, want) {
		t.Errorf("got %v", got.Counts)
	}
	if len(got.Attempts) != 2 || !slices.Contains(got.Attempts, calls.Count{Server: "nginx", Patch: "a", Outcome: "refused", Count: 3}) {
		t.Errorf("got %v", got.Attempts)
	}
}

func TestTheMonitorsProblemsShowWhileTheRecorderIsSilent(t *testing.T) {
	got := arrange(calls.Status{Problems: problem.BySource{"files": {{Subject: "seed", Cause: "gone\x1b"}}}}).Problems
	if len(got) != 2 || got[0].Cause != `gone\x1b` || got[1].Subject != "recording" {
		t.Errorf("got %v", got)
	}
}
