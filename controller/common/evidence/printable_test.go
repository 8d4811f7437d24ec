package evidence

import (
	"testing"

	"kipper/controller/common/incident"
)

func TestPrintableIsInertAndLosesNothing(t *testing.T) {
	const raw = "GET /\x1b[2J\r\n\xff\\é"
	if got, want := incident.Printable([]byte(raw)), `GET /\x1b[2J\r\n\xff\\\u00e9`; got != want || incident.Inert(got) != got || string(Raw(got)) != raw {
		t.Errorf("got %s, want %s", got, want)
	}
}
