package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"kipper/controller/common/problem"
)

func listening() (*Board, *[]string) {
	board, alerts := &Board{}, &[]string{}
	board.Alert = func(text string) { *alerts = append(*alerts, text) }
	return board, alerts
}

func TestEachCauseRaisesOneAlert(t *testing.T) {
	board, alerts := listening()
	for pid := range 20 {
		board.Set("workers", problem.Of("nginx", fmt.Errorf("process %d is unreadable", pid), "reload"))
	}
	board.Set("store", problem.Of("store", errors.New("it is full\nhint: make room"), "unused"))
	board.Set("adapter", problem.Problem{Subject: "nginx", Cause: "old", Warning: true})
	want := []string{"nginx: process 0 is unreadable; cure: reload", "store: it is full; cure: make room"}
	if !slices.Equal(*alerts, want) {
		t.Errorf("got %q", *alerts)
	}
	board.Set("workers")
	if listed := board.List(); len(listed) != 2 || listed[0].Subject != "store" || !listed[1].Warning {
		t.Errorf("got %v", listed)
	}
}

func TestACauseThatReturnsAlertsAgainAfterTheQuietTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		board, alerts := listening()
		full := problem.Problem{Subject: "store", Cause: "it is full"}
		for range 5 {
			board.Set("store")
			board.Set("store", full)
		}
		if len(*alerts) != 1 {
			t.Errorf("while it comes and goes: got %q", *alerts)
		}
		for range 3 {
			time.Sleep(quietTime)
			board.Set("store", full)
		}
		if len(*alerts) != 2 {
			t.Errorf("once it stays: got %q", *alerts)
		}
	})
}

func TestProblemsAreBounded(t *testing.T) {
	board, heard := listening()
	var many []problem.Problem
	for _, letter := range "abcdefghijkl" {
		many = append(many, problem.Problem{Cause: "\x1b\n" + strings.Repeat(string(letter), 5000)})
	}
	board.Set("workers", many...)
	alerts := *heard
	if len(alerts) != maxOfASource || len(alerts[0]) > 2*maxCauseBytes || strings.ContainsAny(alerts[0], "\x1b\n") {
		t.Errorf("got %q", alerts)
	}
}
