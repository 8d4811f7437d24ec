package console

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/recorder/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestThePageNamesNoOtherHostAndParsesNoMarkup(t *testing.T) {
	forbidden := regexp.MustCompile(`https?://[\w.]+|innerHTML|outerHTML|insertAdjacentHTML`)
	for _, name := range must(fs.Glob(files, "page/*")) {
		for _, found := range forbidden.FindAllString(string(must(files.ReadFile(name))), -1) {
			// This one names SVG, and is never fetched.
			if found != "http://www.w3.org" {
				t.Errorf("%s has %s", name, found)
			}
		}
	}
}

// fill adds incidents from `first` up to `end`, each from a source of its own, over the last day.
func fill(records *store.Store, first, end int) {
	var changes []evidence.Change
	for i := first; i < end; i++ {
		at := time.Now().Add(-time.Duration(100_000-i) * 800 * time.Millisecond)
		record := evidence.Incident{Attempt: incident.Attempt{
			ID: incident.NewID(at), Time: at, Server: "apache", Patch: fmt.Sprint("CVE-2021-4177", i%8), Outcome: incident.Refused,
			SourceIP: fmt.Sprintf("198.%d.%d.%d", 18+i>>16, i>>8&255, i&255), Site: "shop.example.org",
			Request: "GET /icons/.%2e/.%2e/.%2e/.%2e/etc/passwd HTTP/1.1", Reason: "the source is over its rate limit",
		}}
		if i%1000 == 0 {
			record.Outcome, record.Severity, record.End = incident.Decoy, evidence.Interaction, "the client closed the connection"
		}
		if changes = append(changes, evidence.Concluded(record)); len(changes) == 500 || i == end-1 {
			must(0, records.Save(changes...))
			changes = nil
		}
	}
}

// residentMB includes SQLite's memory, which is not on Go's heap.
func residentMB() float64 {
	debug.FreeOSMemory()
	self := must(linux.OpenProcess(os.Getpid()))
	defer self.Close()
	return must(strconv.ParseFloat(must(self.Status())["RssAnon"][0], 64)) / 1024
}

func BenchmarkHundredThousandIncidents(b *testing.B) {
	path := filepath.Join(b.TempDir(), "incidents.db")
	writer := must(store.Open(path))
	defer writer.Close()
	reader := must(writer.Reader())
	defer reader.Close()
	handler := Handler("token", reader, nil)
	get := func(path string) {
		request, response := httptest.NewRequest(http.MethodGet, "/api/"+path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer token")
		if handler.ServeHTTP(response, request); response.Code != http.StatusOK || response.Body.Len() < 100 {
			b.Fatalf("%s: %d %s", path, response.Code, response.Body)
		}
	}
	list := func(filter store.Filter) func() {
		return func() {
			if filter.Newest = 100; len(must(store.List(path, filter))) == 0 {
				b.Fatalf("%+v picks nothing", filter)
			}
		}
	}
	questions := []struct {
		name string
		ask  func()
	}{
		{"overview", func() { get("overview") }},
		{"overview-month", func() { get("overview?period=month") }},
		{"page", func() { get("incidents") }},
		{"page-interactions", func() { get("incidents?severity=interaction") }},
		{"list", list(store.Filter{})},
		{"list-since", list(store.Filter{Since: time.Now().Add(-24 * time.Hour)})},
		{"list-until", list(store.Filter{Until: time.Now().Add(-22 * time.Hour)})},
		{"list-source", list(store.Filter{SourceIP: "198.18.0.7"})},
		{"list-patch", list(store.Filter{Patch: "CVE-2021-41773"})},
		{"list-patch-and-source", list(store.Filter{Patch: "CVE-2021-41777", SourceIP: "198.18.0.7"})},
	}
	resident := map[int]float64{}
	for _, span := range [][2]int{{0, 10_000}, {10_000, 100_000}} {
		fill(writer, span[0], span[1])
		for _, question := range questions {
			question.ask()
		}
		resident[span[1]] = residentMB()
	}
	for _, question := range questions {
		b.Run(question.name, func(b *testing.B) {
			for b.Loop() {
				question.ask()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N), "ms/op")
			if question.name == "overview" {
				b.ReportMetric(resident[10_000], "MiB-at-10k")
				b.ReportMetric(resident[100_000], "MiB-at-100k")
			}
		})
	}
}
