package store

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

func hasAlert(writer *Writer, text string) bool {
	return slices.ContainsFunc(writer.Alerts(), func(alert calls.Alert) bool { return strings.Contains(alert.Text, text) })
}

func record(t *testing.T, writer *Writer, reader *Store, id string) {
	t.Helper()
	writer.Add(evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: id, Outcome: incident.Refused, Time: time.Now()}}))
	eventually(t, id, func() bool {
		_, err := reader.Get(id)
		return err == nil
	})
}

func TestAStoreThatLosesAnyFileIsWrittenAgain(t *testing.T) {
	for name, harm := range map[string]func(path string) error{
		"folder":   func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"database": os.Remove,
		"log":      func(path string) error { return os.Remove(path + "-wal") },
		"replaced": func(path string) error {
			check(t, os.WriteFile(path+".other", []byte("somebody's"), 0o600))
			return os.Rename(path+".other", path)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "incidents", "incidents.db")
			store := must(Own(path))
			defer store.Close()
			reader, writer := must(store.Reader()), must(NewWriter(store, roomy))
			defer reader.Close()
			defer writer.Close()
			record(t, writer, reader, "before")
			check(t, harm(path))
			eventually(t, "the alert", func() bool { return hasAlert(writer, "written it again") })
			record(t, writer, reader, "after")
			expect(t, path, Filter{}, "before refused", "after refused")
			if aside := SetAside(path); (len(aside) == 1) != (name == "replaced") {
				t.Errorf("set aside: %v", aside)
			}
		})
	}
}

func TestAStoreThatIsDeletedJustBeforeTheEndIsWrittenAgain(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incidents.db")
	store := must(Own(path))
	writer := must(NewWriter(store, roomy))
	record(t, writer, store, "before")
	check(t, os.Remove(path))
	writer.Close()
	store.Close()
	expect(t, path, Filter{}, "before refused")
}

func TestDamageThatOnlyAWriteFindsCostsNoNewIncident(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incidents.db")
	store := must(Open(path))
	check(t, store.Save(evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: "before", Outcome: incident.Refused}})))
	var page, pageBytes int64
	check(t, store.db.Load().QueryRow("SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'incidents_by_source'").Scan(&page, &pageBytes))
	store.Close()
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(file.WriteAt(bytes.Repeat([]byte{0xff}, 100), (page-1)*pageBytes))
	file.Close()

	store = must(Own(path))
	defer store.Close()
	reader, writer := must(store.Reader()), must(NewWriter(store, roomy))
	defer reader.Close()
	defer writer.Close()
	seenByOutputs := must(reader.LastEvent())
	record(t, writer, reader, "after")
	if events := must(reader.EventsAfter(seenByOutputs, 1)); len(events) != 1 || events[0].Incident != "after" || !hasAlert(writer, "damaged") {
		t.Errorf("got %v and %v", events, writer.Alerts())
	}
	expect(t, filepath.Join(SetAside(path)[0], "incidents.db"), Filter{}, "before refused")
}

func TestOnAFullDiskExpiredIncidentsMakeRoom(t *testing.T) {
	dir, fill := smallDisk(t)
	if dir == "" {
		return
	}
	path := filepath.Join(dir, "incidents.db")
	store := must(Own(path))
	expired := evidence.Incident{Attempt: incident.Attempt{ID: "expired", Outcome: incident.Refused, Time: time.Now().Add(-2 * time.Hour)}}
	check(t, store.Save(evidence.Change{Incident: &expired, Pieces: []evidence.Piece{{Source: evidence.Content, Data: make([]byte, 200<<10)}}}))
	store.Close()
	store = must(Own(path))
	defer store.Close()
	fill()
	writer := must(NewWriter(store, Quota{1000, 1 << 30, time.Hour}))
	defer writer.Close()
	record(t, writer, store, "during")
	expect(t, path, Filter{}, "during refused")
	if writer.Lost() != 0 {
		t.Errorf("%d were lost", writer.Lost())
	}
}
