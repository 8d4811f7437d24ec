package store

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

var christmas = time.Date(2026, 12, 25, 15, 4, 0, 0, time.UTC)

func TestValuesAreTakenAsPeopleTypeThem(t *testing.T) {
	now := christmas.Add(7 * 24 * time.Hour)
	for _, since := range []string{
		"168h", "7d", "7D", " 7 days ", "1w", "6d24h", "1 week ago", "2026-12-25 15:04", "2026-12-25t15:04:00z", "2026-12-25 15:04:00 UTC",
		"2026-12-25T16:04:00+01:00", "2026-12-25T15:04:00.000Z",
	} {
		if got, err := (Query{Since: since}).Filter(now); err != nil || !got.Since.Equal(christmas) {
			t.Errorf("%q: got %v, %v", since, got.Since, err)
		}
	}
	for text, want := range map[string]string{
		"198.18.0.7:443": "198.18.0.7/32", "198[.]18[.]0[.]7": "198.18.0.7/32", "::ffff:198.18.0.7": "198.18.0.7/32", "198.18.0.7/24": "198.18.0.0/24",
		"[2001:DB8::1]": "2001:db8::1/128", "[2001:db8::1]:80": "2001:db8::1/128",
	} {
		if got, err := ParseSource(text); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for query, cause := range map[Query]string{
		{Since: "1M"}: "since: ", {Since: "12/11/2026"}: "must be like", {Since: "7"}: "must be like", {Since: "1d", Until: "2d"}: "later than since",
		{Source: "198.18"}: "not an IP address", {Text: "../"}: "no letter or digit", {Outcome: "pending"}: "not one of",
	} {
		if _, err := query.Filter(now); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%+v: got %v", query, err)
		}
	}
}

func TestSearchesFindWhatVisitorsDidAndForgetWhatIsDeleted(t *testing.T) {
	store := openStore(t, filepath.Join(t.TempDir(), "incidents.db"))
	add := func(id, source, patch, request string) evidence.Incident {
		record := evidence.Incident{Attempt: incident.Attempt{ID: id, Time: christmas, SourceIP: source, Patch: patch, Request: request, Outcome: incident.Refused}}
		check(t, store.Save(evidence.Concluded(record)))
		return record
	}
	first := add("a", "198.18.1.255", "CVE-1", "GET /..%2f..%2fetc%2fpasswd HTTP/1.1")
	add("b", "198.18.2.0", "dotenv", "GET /.env HTTP/1.1")
	add("c", "2001:db8::1", "CVE-1", `GET /caf\u00e9 HTTP/1.1`)
	check(t, store.Save(evidence.Change{Incident: &first, Events: []evidence.Event{
		{Kind: evidence.KindRequest, Detail: `POST / HTTP/1.1\r\nUser-Agent: zgrab\r\n\r\nwget files.example/stage2.sh`},
		{Kind: evidence.KindResponse, Detail: "our own page"}, {Kind: evidence.KindWrite, File: &evidence.File{SHA256: "9f86d081"}},
	}}))
	for query, want := range map[Query]string{
		{Source: "198.18.0.0/23"}: "a", {Source: "198.18.2.0/24"}: "b", {Source: "0.0.0.0/0"}: "a b", {Source: "2001:db8::/32"}: "c",
		{Patch: "cve-1"}: "a c", {Text: "/etc/passwd"}: "a", {Text: "User-Agent: ZGRAB"}: "a", {Text: "wget files.example/stage"}: "a",
		{Text: "9f86"}: "a", {Text: "café"}: "c", {Text: "get"}: "a b c", {Text: "get", Patch: "dotenv"}: "b",
		{Text: "own page"}: "", {Text: `env" OR "passwd`}: "", {Text: "passwd etc"}: "",
	} {
		if got := strings.Join(must(store.IDs(must(query.Filter(christmas)))), " "); got != want {
			t.Errorf("%+v: got %q", query, got)
		}
	}
	for filter, want := range map[Filter]string{{Text: "get", Newest: 2}: "b c", {Text: "http", Oldest: 2}: "a b", {After: "a", Oldest: 1}: "b"} {
		if got := strings.Join(must(store.IDs(filter)), " "); got != want {
			t.Errorf("%+v: got %q", filter, got)
		}
	}
	rows := func() []string {
		return must(store.texts("SELECT DISTINCT rowid >> 32 FROM words WHERE words MATCH 'http'"))
	}
	before := rows()
	must(store.trim(Quota{2, 1 << 30, 0}, christmas))
	if !slices.Equal(before, []string{"1", "2", "3"}) || !slices.Equal(rows(), before[1:]) {
		t.Errorf("the index had %v, and has %v", before, rows())
	}
}
