package output

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
)

func TestRetryAfterIsSecondsOrADate(t *testing.T) {
	now := time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)
	date := func(after time.Duration) []string { return []string{now.Add(after).Format(http.TimeFormat)} }
	for want, header := range map[time.Duration]http.Header{
		7 * time.Second: {"Retry-After": {"7"}}, time.Minute: {"Retry-After": date(time.Minute)}, 0: {"Retry-After": date(-time.Hour)},
		time.Second: {"Retry-After": date(time.Hour + time.Second), "Date": date(time.Hour)}, maxRetryAfter: {"Retry-After": {"99999999"}},
	} {
		if got := retryAfter(header, now); got != want {
			t.Errorf("%v: got %v", header, got)
		}
	}
}

func TestASecretIsReadAsItWasSaved(t *testing.T) {
	for saved, want := range map[string]string{"a b\n": "a b", "\ufeffa b\r\n": "a b", "\xff\xfea\x00 \x00b\x00\r\x00\n\x00": "a b", "hunter2\nb": "", "\n": ""} {
		got, err := caller{readFile: func(string) ([]byte, error) { return []byte(saved), nil }}.secret("/token")
		if got != want || (want == "") != (fmt.Sprint(err) == "/token must hold one line of text") {
			t.Errorf("%q: got %q, %v", saved, got, err)
		}
	}
}

// tests/fleet has the real OpenSearch. This has the answers that one cannot be made to give at will.
func TestOnlyWhatFailedForTheMomentIsSentAgain(t *testing.T) {
	item := func(status int, fault string) string {
		return fmt.Sprintf(`{"create":{"status":%d,"error":{"type":%q}}}`, status, fault)
	}
	items := func(all ...string) string { return `{"items":[` + strings.Join(all, ",") + `]}` }
	answers := []string{"", "<html>", items(item(201, ""), item(429, "rejected_execution_exception"), item(400, "mapper_parsing_exception"), item(400, "index_closed_exception")),
		items(item(409, "version_conflict_engine_exception"), item(201, ""))}
	var sizes []int
	server := httptest.NewServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		if request.URL.Path != "/_bulk" {
			return
		}
		answer := answers[len(sizes)]
		if sizes = append(sizes, bytes.Count(must(io.ReadAll(request.Body)), []byte("\n"))/2); answer == "" {
			response.Header().Set("Retry-After", "3")
			response.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(response, answer)
	}))
	defer server.Close()
	sink := &openSearch{caller: caller{settings: config.Output{URL: server.URL + "/", Index: "a"}}, rejected: new(atomic.Int64), settled: map[string]bool{}}
	var next batch
	for number := range int64(4) {
		next.entries = append(next.entries, entry{Event: evidence.Event{Number: number, Kind: evidence.KindAlert}})
	}
	if refusal, _ := sink.send(t.Context(), next).(tooSoon); refusal.wait != 3*time.Second {
		t.Errorf("got %v", refusal)
	}
	for _, want := range []string{"not the bulk API's", "an event got 429", "<nil>"} {
		if got := fmt.Sprint(sink.send(t.Context(), next)); !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if !slices.Equal(sizes, []int{4, 4, 4, 2}) || sink.rejected.Load() != 1 || len(sink.settled) != 0 {
		t.Errorf("got calls of %v, and %d rejected", sizes, sink.rejected.Load())
	}
}
