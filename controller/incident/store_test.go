package incident

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func openStore(t *testing.T, path string) *Store {
	store, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	return store
}

func listed(t *testing.T, path string, filter Filter) (summary []string) {
	incidents, err := List(path, filter)
	if err != nil {
		t.Fatal(err)
	}
	for _, incident := range incidents {
		summary = append(summary, incident.ID+" "+string(incident.Outcome))
	}
	return summary
}

func TestRecordFilterAndRecover(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "odd ?name", "incidents.db"), time.Now()
	recorder := NewRecorder(openStore(t, path))
	for _, incident := range []Incident{
		{ID: "a", Outcome: Pending, Time: now.Add(-time.Hour)},
		{ID: "b", Outcome: Refused, Time: now, SourceIP: "::1"},
		{ID: "c", Outcome: Pending, Time: now},
		{ID: "a", Outcome: Decoy},
	} {
		recorder.Record(incident)
	}
	recorder.Close()
	expect := func(filter Filter, want ...string) {
		t.Helper()
		if got := listed(t, path, filter); !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", filter, got, want)
		}
	}
	expect(Filter{}, "a decoy", "b refused")
	expect(Filter{SourceIP: "::1"}, "b refused")

	store := openStore(t, path)
	expect(Filter{Since: now.Add(-time.Minute)}, "b refused", "c failed")
	expect(Filter{Newest: 1}, "c failed")
	if deleted, err := store.trim(2); deleted != 1 || err != nil {
		t.Errorf("trim gave %d, %v", deleted, err)
	}
	expect(Filter{}, "a decoy", "c failed")
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incidents.db")
	if _, err := openStore(t, path).db.Exec("PRAGMA user_version = 99"); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestPrintableIsInert(t *testing.T) {
	if got, want := Printable([]byte("GET /\x1b[2J\r\n\xff\\é")), `GET /\x1b[2J\r\n\xff\\\u00e9`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
