package output

import (
	"encoding/json"
	"fmt"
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

func TestCredentialsAreMasked(t *testing.T) {
	for text, want := range map[string]string{
		"GET / HTTP/1.1\r\nCookie: a=1; b=2\r\nAuthorization: Basic eDp5\r\nHost: a": "GET / HTTP/1.1\r\nCookie: ***\r\nAuthorization: ***\r\nHost: a",
		"GET /?user=a&password=hunter2&x=1":                                          "GET /?user=a&password=***&x=1",
		"A=1\nDB_PASSWORD=hunter2\nB=2":                                              "A=1\nDB_PASSWORD=***\nB=2",
		`{"user":"a","password": "hunter 2"}`:                                        `{"user":"a","password": ***"}`,
		"wget ftp://a:hunter2@files.example/x":                                       "wget ftp://a:***@files.example/x",
		"curl -u 'a:hunter2' --token hunter2 files.example":                          "curl -u 'a:***' --token *** files.example",
		"mysql -h db -u a -phunter2 shop":                                            "mysql -h db -u a -p*** shop",
		"cat /etc/passwd; mkdir -p /tmp/x; id -u":                                    "cat /etc/passwd; mkdir -p /tmp/x; id -u",
	} {
		if got := mask(incident.Printable([]byte(text))); got != incident.Printable([]byte(want)) {
			t.Errorf("%q: got %s", text, got)
		}
	}
	got := maskArguments([]string{"curl", "-H", "X-Api-Key: hunter2", "--password", "hunter2", "files.example"})
	if !slices.Equal(got, []string{"curl", "-H", "X-Api-Key: ***", "--password", "***", "files.example"}) {
		t.Errorf("got %q", got)
	}
}

// fullest has every field that an entry can have, each with the text.
func fullest(kind evidence.Kind, text string) entry {
	return entry{
		Event: evidence.Event{
			Number: 1, Kind: kind, Text: text, Detail: text, Destination: "198.18.0.9:80", Transport: "tcp",
			Process: &evidence.Process{PID: 2, Executable: text, Args: slices.Repeat([]string{text}, 500), ParentPID: 1, ParentName: "sh"},
			File:    &evidence.File{Path: text, Type: "file", Size: 1, SHA256: "00", Target: text},
		},
		about: &evidence.Incident{
			Attempt: incident.Attempt{
				Server: "a", Patch: "a", SourceIP: "::1", SourcePort: 1, ClaimedIP: "::2", DestinationIP: "::3", DestPort: 1, TLS: true,
				Site: text, Request: text, Reason: text, Decoy: "a",
			},
			BytesFromClient: 1, BytesToClient: 1,
			Commands: slices.Repeat([]string{text}, 5), LostEvents: 1, LostBytes: 1, Missing: []string{"a"},
		},
		health: &Health{Problems: []string{"a"}},
	}
}

func TestEveryFieldIsDocumentedAndEveryDocumentFits(t *testing.T) {
	manual := string(must(os.ReadFile("../../../docs/events.md")))
	for kind := range classes {
		names := []string{string(kind)}
		for name := range fullest(kind, "a").fields("node") {
			names = append(names, name)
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
