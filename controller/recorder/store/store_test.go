package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

var roomy = Quota{Incidents: 1000, Bytes: 1 << 30}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openStore(t *testing.T, path string) *Store {
	store := must(Open(path))
	t.Cleanup(func() { store.Close() })
	return store
}

func expect(t *testing.T, path string, filter Filter, want ...string) {
	t.Helper()
	var got []string
	for _, each := range must(List(path, filter)) {
		got = append(got, each.ID+" "+string(each.Outcome))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%+v: got %v, want %v", filter, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("timed out waiting for ", what)
		}
	}
}

func TestRecordFilterAndRecover(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "odd ?name", "incidents.db"), time.Now()
	expect(t, path, Filter{})
	store := openStore(t, path)
	writer := must(NewWriter(store, roomy))
	for _, each := range []evidence.Incident{
		{Attempt: incident.Attempt{ID: "a", Outcome: incident.Pending, Time: now.Add(-time.Hour)}},
		{Attempt: incident.Attempt{ID: "b", Outcome: incident.Refused, Time: now, SourceIP: "::1"}},
		{Attempt: incident.Attempt{ID: "c", Outcome: incident.Pending, Time: now}},
		{Attempt: incident.Attempt{ID: "a", Outcome: incident.Decoy}, Severity: evidence.Interaction},
		{Attempt: incident.Attempt{ID: "a", Outcome: incident.Pending}},
	} {
		writer.Add(evidence.Change{Incident: &each})
	}
	writer.Alert("line\nbreak")
	writer.Close()
	expect(t, path, Filter{}, "a decoy", "b refused")
	expect(t, path, Filter{Source: must(ParseSource("::1"))}, "b refused")
	expect(t, path, Filter{Severity: evidence.Interaction}, "a decoy")

	writer = must(NewWriter(store, roomy))
	defer writer.Close()
	check(t, writer.CloseInterrupted())
	expect(t, path, Filter{Since: now.Add(-time.Minute)}, "b refused", "c failed")
	expect(t, path, Filter{Until: now.Add(-time.Minute)}, "a decoy")
	expect(t, path, Filter{Newest: 1}, "c failed")
	expect(t, path, Filter{Newest: 1, Before: "c"}, "b refused")
	if alerts, story := writer.Alerts(), must(store.Story("a")); len(alerts) != 1 || alerts[0].Text != `line\x0abreak` || story.Events[0].Kind != evidence.KindEnd {
		t.Errorf("got %v and %+v", alerts, story)
	}
}

func TestTheFirstFormatStillOpens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incidents.db")
	old, _, err := open(path, forWriting)
	check(t, err)
	must(old.db.Load().Exec(migrations[0] + `; PRAGMA user_version = 1;
		INSERT INTO incidents (id, time, patch, source_ip, outcome, document) VALUES
		('a', 1798192800000, 'CVE-1', '198.18.0.7', 'decoy', '{"id":"a","time":"2026-12-25T10:00:00Z","outcome":"decoy","end":"idle",
			"contacts":[{"time":"2026-12-25T10:00:01Z","kind":"dns","destination":"127.0.0.53:53","sent":"files.example."}]}'),
		('b', 1798192800000, 'CVE-1', '198.18.0.7', 'failed', '{"id":"b","outcome":"failed","reason":"two\nlines"}'),
		('c', 1798192800000, 'CVE-2', '198.18.0.8', 'pending', '{"id":"c","outcome":"pending"}')`))
	old.Close()

	expect(t, path, Filter{}, "a decoy", "b failed")
	store := openStore(t, path)
	writer := must(NewWriter(store, roomy))
	check(t, writer.CloseInterrupted())
	writer.Close()
	expect(t, path, Filter{Outcome: incident.Failed}, "b failed", "c failed")
	if story := must(store.Story("a")); story.Severity != evidence.Interaction || story.End != "idle" || len(story.Events) != 1 || story.Events[0].Text != "files.example." {
		t.Errorf("got %+v", story)
	}
	overview := must(store.Overview(Span{1798192800/3600 - 1, 1798192800/3600 + 1}))
	if got := fmt.Sprint(overview.Buckets[1].Counts, overview.Patches, overview.Sources); got != "[2 1 0] [{CVE-1 2 1} {CVE-2 1 0}] [{198.18.0.7 2 1} {198.18.0.8 1 0}]" {
		t.Errorf("got %s", got)
	}
	expect(t, path, Filter{Text: "files.example", Source: must(ParseSource("198.18.0.0/24"))}, "a decoy")
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "incidents.db")
	must(openStore(t, path).db.Load().Exec("PRAGMA user_version = 99"))
	if _, err := Open(path); err == nil || !strings.Contains(err.Error(), "newer") {
		t.Errorf("got %v", err)
	}
}

func TestProbesGoFirstAndEachDeletionIsReported(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "incidents.db"), time.Now()
	store := openStore(t, path)
	for _, each := range []evidence.Incident{
		{Attempt: incident.Attempt{ID: "held", Outcome: incident.Refused, Time: now.Add(-48 * time.Hour)}},
		{Attempt: incident.Attempt{ID: "expired", Outcome: incident.Decoy, Time: now.Add(-48 * time.Hour)}, End: "x", Severity: evidence.Interaction},
		{Attempt: incident.Attempt{ID: "visit", Outcome: incident.Decoy, Time: now}, End: "x", Severity: evidence.Interaction},
		{Attempt: incident.Attempt{ID: "live", Outcome: incident.Decoy, Time: now}},
		{Attempt: incident.Attempt{ID: "scan", Outcome: incident.Decoy, Time: now}, End: "x"},
		{Attempt: incident.Attempt{ID: "refusal", Outcome: incident.Refused, Time: now}},
	} {
		check(t, store.Save(evidence.Change{Incident: &each, Pieces: []evidence.Piece{{Source: evidence.Content, Data: make([]byte, 1<<20)}}}))
	}
	check(t, store.Hold(true, "held"))
	if err := store.Hold(true, "scan", "none"); !errors.Is(err, ErrUnknown) {
		t.Errorf("got %v", err)
	}
	for _, step := range []struct {
		quota  Quota
		report string
	}{
		{Quota{5, 1 << 30, 24 * time.Hour}, "deleted 1 incidents older than evidence.retention; 1 were more than probes: expired"},
		{Quota{4, 1 << 30, 0}, "deleted 1 incidents over evidence.incidents"},
		{Quota{4, 3800 << 10, 0}, "deleted 1 incidents over evidence.total_mb"},
	} {
		last := must(store.LastEvent())
		must(store.trim(step.quota, now))
		if events := must(store.EventsAfter(last, 9)); len(events) != 1 || events[0].Text != step.report {
			t.Errorf("got %+v, want %s", events, step.report)
		}
		if step.quota == (Quota{4, 1 << 30, 0}) {
			expect(t, path, Filter{}, "held refused", "visit decoy", "live decoy", "scan decoy")
		}
	}
	expect(t, path, Filter{}, "held refused", "visit decoy", "live decoy")
	if done := must(store.trim(Quota{1, 1 << 20, 0}, now)); !done.stuck || must(store.Usage()).Incidents != 2 || len(must(store.Pieces("visit", evidence.Content))) != 0 {
		t.Errorf("got %+v", done)
	}
}

// smallDisk runs the test again where it can mount without the host seeing it. The first run gets no folder.
func smallDisk(t *testing.T) (dir string, fill func()) {
	if dir = os.Getenv("KIPPER_SMALL_DISK"); dir == "" {
		again := exec.Command(os.Args[0], "-test.run", t.Name())
		again.Env, again.SysProcAttr = append(os.Environ(), "KIPPER_SMALL_DISK="+t.TempDir()), &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if output, err := again.CombinedOutput(); err != nil {
			t.Fatalf("this needs root: %v\n%s", err, output)
		}
		return "", nil
	}
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"))
	return dir, func() {
		if err := os.WriteFile(filepath.Join(dir, "filler"), make([]byte, 2<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
	}
}

func TestAFullDiskLosesNothingThatWasRecorded(t *testing.T) {
	dir, fill := smallDisk(t)
	if dir == "" {
		return
	}
	path, filler := filepath.Join(dir, "incidents.db"), filepath.Join(dir, "filler")
	store := must(Open(path))
	check(t, store.Save(evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: "before", Outcome: incident.Refused}})))
	writer := must(NewWriter(store, roomy))
	fill()
	writer.Add(evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: "during", Outcome: incident.Refused}}))
	eventually(t, "the failure", func() bool { return strings.Contains(writer.Health().Error, "full") })
	expect(t, path, Filter{}, "before refused")

	check(t, os.Remove(filler))
	eventually(t, "the recovery", func() bool { return writer.Health().Error == "" })
	writer.Close()
	if writer.Lost() != 0 {
		t.Errorf("%d were lost", writer.Lost())
	}
	store.Close()
	fill()
	expect(t, path, Filter{}, "before refused", "during refused")
}
