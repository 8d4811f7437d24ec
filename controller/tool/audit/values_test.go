package audit

import (
	"testing"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver/lighttpd"
)

func TestAMediaTypeIsNoSecretWhateverItsExtension(t *testing.T) {
	for value, isSecret := range map[string]bool{"application/pgp-keys": false, "correct/horse-battery": true} {
		h := &harvest{layout: &serverconf.Layout{Config: &serverconf.Config{Server: lighttpd.Kind}}, index: map[string]int{}}
		h.addWords("server.conf:1", "mimetype.assign", []string{"mimetype.assign", ".key", value}, false)
		if len(h.values) != 1 || h.values[0].isSecret != isSecret {
			t.Errorf("%s: got %+v", value, h.values)
		}
	}
}
