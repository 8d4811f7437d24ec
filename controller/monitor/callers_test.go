package monitor

import "testing"

func TestOneProcessCannotFillTheWaitingRoom(t *testing.T) {
	room := waitingRoom{places: 3, share: 2}
	for i, step := range []struct {
		pid    int32
		enters bool
	}{{1, true}, {1, true}, {1, false}, {2, true}, {3, false}} {
		if room.enter(step.pid) != step.enters {
			t.Errorf("step %d: entering is not %v", i, step.enters)
		}
	}
	room.leave(2)
	if !room.enter(3) || len(room.byPID) != 2 {
		t.Errorf("a place was not given back: %v", room.byPID)
	}
}
