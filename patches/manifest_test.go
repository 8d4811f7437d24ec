package patches

import (
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestAManifestMayHaveAByteOrderMarkAndCRLF(t *testing.T) {
	text, err := os.ReadFile("nginx/CVE-2017-7529/manifest.toml")
	var plain, saved Patch
	if err != nil || plain.read(text) != nil {
		t.Fatal("cannot read the plain manifest:", err)
	}
	err = saved.read([]byte("\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n")))
	if err != nil || len(saved.Probes) == 0 || !reflect.DeepEqual(saved.Probes, plain.Probes) {
		t.Errorf("got %v and %+v", err, saved.Probes)
	}
}
