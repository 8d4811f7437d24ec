package redact

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
)

func TestARedactorCannotKeepAWayToChangeTheImages(t *testing.T) {
	dir, err := linux.Tmpfs("images", 1<<20, 0o700)
	if err != nil {
		t.Fatalf("this test needs root: %v", err)
	}
	defer dir.Close()
	pages, err := os.Create(linux.PathOf(dir) + "/pages")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := pages.WriteString("kept"); err != nil {
		t.Fatal(err)
	}
	if _, err := freeze(dir); !errors.Is(err, unix.EBUSY) {
		t.Errorf("with a file open for writing: got %v", err)
	}

	pages.Close()
	if sizes, err := freeze(dir); err != nil || sizes["pages"] != int64(len("kept")) {
		t.Errorf("got %v, %v", sizes, err)
	}
	if _, err := os.Create(linux.PathOf(dir) + "/pages"); !errors.Is(err, unix.EROFS) {
		t.Errorf("opening a frozen image for writing: got %v", err)
	}
}

func TestOnlyImagesThatWereSearchedWholeAndCleanAreVerified(t *testing.T) {
	sizes := map[string]int64{"pages": 4096, "core": 10}
	for name, each := range map[string]struct {
		sizes map[string]int64
		found calls.Verification
		want  string
	}{
		"clean":        {sizes, calls.Verification{Scanned: sizes}, "<nil>"},
		"not redacted": {nil, calls.Verification{Scanned: sizes}, "not been redacted"},
		"a key":        {sizes, calls.Verification{Scanned: sizes, File: "pages"}, ErrLeak.Error()},
		"cut short":    {sizes, calls.Verification{Scanned: map[string]int64{"pages": 4095, "core": 10}}, "4095 of the 4096"},
		"passed over":  {sizes, calls.Verification{Scanned: map[string]int64{"pages": 4096}}, "0 of the 10"},
	} {
		verified, err := Redacted{file: os.Stdin, sizes: each.sizes}.judge(each.found)
		if !strings.Contains(fmt.Sprint(err), each.want) || (verified.File() != nil) != (err == nil) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
