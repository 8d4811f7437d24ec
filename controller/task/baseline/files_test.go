package baseline

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
)

// mappedAtSeal maps a file with that content, and lists this process's files as if it had sealed then.
func mappedAtSeal(t *testing.T, content string) (calls.MappedFiles, error) {
	path := filepath.Join(t.TempDir(), "mapped")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	mapping, err := unix.Mmap(int(file.Fd()), 0, len(content), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(mapping)
	self, err := linux.OpenProcess(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	defer self.Close()
	return mappedFiles(self, []uint64{uint64(uintptr(unsafe.Pointer(&mapping[0])))})
}

func TestAMappedFileThatIsNotCodeIsNamed(t *testing.T) {
	files, err := mappedAtSeal(t, "\x7fELF code")
	if err != nil || len(files) != 1 || files[0].Size != 9 {
		t.Errorf("a library: got %v, %v", files, err)
	}
	if _, err := mappedAtSeal(t, "a database"); err == nil || !strings.Contains(err.Error(), "/mapped, which is not code") {
		t.Errorf("data: got %v", err)
	}
}
