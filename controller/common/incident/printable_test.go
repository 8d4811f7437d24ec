package incident

import "testing"

func TestPrintableIsInertAndLosesNothing(t *testing.T) {
	const raw = "GET /\x1b[2J\r\n\xff\\é"
	if got, want := Printable([]byte(raw)), `GET /\x1b[2J\r\n\xff\\\u00e9`; got != want || Inert(got) != got || string(Raw(got)) != raw {
		t.Errorf("got %s, want %s", got, want)
	}
}
