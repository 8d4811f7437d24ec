package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fullest has every field that an entry can have, each with the text.
func fullest(kind evidence.Kind, text string) entry {
	return entry{
		Event: evidence.Event{
			Number: 1, Routine: true, Kind: kind, Text: text, Detail: text, Destination: "198.18.0.9:80", Transport: "tcp",
			Process: &evidence.Process{PID: 2, Executable: text, Args: slices.Repeat([]string{text}, 500), ParentPID: 1, ParentName: "sh"},
			File:    &evidence.File{Path: text, Type: "file", Size: 1, SHA256: "00", Target: text},
		},
		about: &evidence.Incident{
			Attempt: incident.Attempt{
				Server: "a", Patch: "a", SourceIP: "::1", SourcePort: 1, ClaimedIP: "::2", DestinationIP: "::3", DestPort: 1, TLS: true,
				Site: text, Request: text, Reason: text, Decoy: "a", Blockable: true, ProxyIP: "::4", Method: "a",
			},
			MoreAttempts: 1, BytesFromClient: 1, BytesToClient: 1,
			Commands: slices.Repeat([]string{text}, 5), LostEvents: 1, LostBytes: 1, Missing: []string{"a"},
		},
		health: &Health{Problems: []string{"a"}},
	}
}

func TestEveryFieldIsDocumentedAndEveryDocumentFits(t *testing.T) {
	manual := string(must(os.ReadFile("../../../docs/events.md")))
	for kind := range classes {
		names := []string{string(kind)}
		special := fullest(kind, "a")
		special.File.Type = "special"
		all := special.fields("node")
		maps.Copy(all, fullest(kind, "a").fields("node"))
		for name := range all {
			if names = append(names, name); !bytes.Contains(indexTemplate, []byte(`"`+name+`":`)) {
				t.Errorf("the index template lacks %s", name)
			}
		}
		for _, name := range names {
			if !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("docs/events.md lacks %s", name)
			}
		}
		// JSON takes six bytes for each of these.
		if document := fullest(kind, strings.Repeat("<", 8192)).document("node"); len(document) > maxDocumentBytes || !json.Valid(document) {
			t.Errorf("%s: %d bytes", kind, len(document))
		}
	}
}

func TestTheEndsOfAnEventAreThoseOfItsTraffic(t *testing.T) {
	for kind, want := range map[evidence.Kind]string{
		evidence.KindAttempt: "::1 ::3 1 ::1 inbound", evidence.KindEnd: "::1 ::3 1 ::1 inbound", evidence.KindConnect: "::3 198.18.0.9 80 ::1 outbound",
	} {
		f := fullest(kind, "a").fields("node")
		if got := fmt.Sprintln(f["source.ip"], f["destination.ip"], f["destination.port"], f["client.ip"], f["network.direction"]); got != want+"\n" {
			t.Errorf("%s: got %s", kind, got)
		}
	}
	pipe := fullest(evidence.KindWrite, "a")
	pipe.File.Type = "special"
	if f := pipe.fields("node"); f["file.type"] != nil || f["kipper.file_type"] != "special" {
		t.Errorf("got %v", f)
	}
}

func TestSlackShowsABacktickAsItselfAndNoTextLeavesItsFence(t *testing.T) {
	if got := quoted("echo `id`"); got != "``` echo `id` ```" {
		t.Errorf("got %s", got)
	}
	for count := range 9 {
		if got := quoted("a" + strings.Repeat("`", count+1) + "*b*"); strings.Count(got, "```") != 2 || strings.Count(got, "`") != 7+count {
			t.Errorf("got %s", got)
		}
	}
}

func TestAWebhookRetriesGroupsAndKeepsItsPace(t *testing.T) {
	type post struct {
		time   time.Time
		Events []struct{ Kipper struct{ Incident string } }
		More   int
	}
	posts, answers := make(chan post, 8), []int{http.StatusBadGateway, http.StatusFound, http.StatusOK}
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		received := post{time: time.Now()}
		_ = json.NewDecoder(request.Body).Decode(&received)
		response.Header().Set("Location", "/elsewhere")
		response.WriteHeader(answers[len(posts)])
		posts <- received
	}))
	defer server.Close()
	records := must(store.Open(filepath.Join(t.TempDir(), "incidents.db")))
	defer records.Close()
	settings := config.Output{Type: config.WebhookOutput, URL: server.URL + "/hunter2", Threshold: "probe", Group: config.Duration{Duration: time.Millisecond}, PerMinute: 100}
	set := must(New([]config.Output{settings}, Source{Events: records, Cursors: records, Changed: func() <-chan struct{} { return nil }}))
	var changes []evidence.Change
	for i := range 1000 {
		changes = append(changes, evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: fmt.Sprint(i), Outcome: incident.Refused}}))
	}
	if err := records.Save(append(changes, evidence.Concluded(evidence.Incident{Attempt: incident.Attempt{ID: "grave", Outcome: incident.Failed}, Severity: evidence.Safety}))...); err != nil {
		t.Fatal(err)
	}

	began := time.Now()
	set.Start()
	for set.Status()[0].Behind > 0 && time.Since(began) < time.Minute {
		time.Sleep(10 * time.Millisecond)
	}
	set.Close()
	if status := set.Status()[0]; len(posts) != 3 || status.Failures != 2 || status.Error != "" || strings.Contains(status.Name, "hunter2") {
		t.Fatalf("got %d posts, and %+v", len(posts), status)
	}
	_, _, last := <-posts, <-posts, <-posts
	if len(last.Events) != maxInGroup || last.More != 1001-maxInGroup || last.Events[0].Kipper.Incident != "grave" || last.time.Sub(began) < 2*time.Minute/100 {
		t.Errorf("got %+v", last)
	}
}
