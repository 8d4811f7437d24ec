package redact

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

func TestARedactorCannotKeepAWayToChangeTheImages(t *testing.T) {
	dir, err := linux.Tmpfs("images", 1<<20, 0o700)
	if err != nil {
		t.Fatalf("this test needs root: %v", err)
	}
	defer dir.Close()
	pages, err := reserve(dir, "pages", 8192)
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
	if _, err := openIn(dir, "pages", os.O_WRONLY); !errors.Is(err, unix.EROFS) {
		t.Errorf("opening a frozen image for writing: got %v", err)
	}
}
