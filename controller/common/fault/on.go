//go:build faults

package fault

import (
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"kipper/controller/common/images"
)

// Reached kills the controller if the test asks for "kill:STAGE", and stalls the caller for two
// seconds on "stall:STAGE". On "hold:STAGE" the caller waits until the test asks for something else.
func Reached(stage string) {
	if wanted("kill:" + stage) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	if wanted("stall:" + stage) {
		time.Sleep(2 * time.Second)
	}
	if wanted("hold:" + stage) {
		slog.Info("holding at " + stage)
	}
	for wanted("hold:" + stage) {
		time.Sleep(10 * time.Millisecond)
	}
}

func write(path string, data []byte) {
	if file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		_, _ = file.Write(data)
		file.Close()
	}
}

// keyPiece is from the latest baseline, for SpoilRedaction.
var keyPiece atomic.Pointer[[]byte]

// SpoilBaseline makes the pages fewer than their manifest says.
func SpoilBaseline(pages, manifest *os.File) {
	if unpacked, err := images.Manifest(manifest); err == nil && len(unpacked.Keys) > 0 {
		keyPiece.Store(new(unpacked.Keys[0][3 : 3+16]))
	}
	if wanted("spoil-baseline") {
		_ = pages.Truncate(4096)
	}
}

// SpoilPolicy leaves the redactor with no rule for the server's mappings.
func SpoilPolicy(mappedFiles map[string]string) {
	if wanted("unknown-mapping") {
		clear(mappedFiles)
	}
}

// SpoilDump gives the dump something that the redactor has no rule for.
func SpoilDump(dir string) {
	switch {
	case wanted("unknown-image"):
		write(dir+"/pipes-data.img", nil)
	case wanted("unknown-descriptor"):
		// One entry of four bytes: type PIPE, id 99.
		write(dir+"/files.img", []byte{4, 0, 0, 0, 0x08, 2, 0x10, 99})
	}
}

// SpoilRedaction lets 16 bytes of a key through, as a broken redactor might.
func SpoilRedaction(pages string) {
	if wanted("leak-key") {
		write(pages, *keyPiece.Load())
	}
}

// wanted reports whether the file named by KIPPER_FAULT_FILE has name among its words.
func wanted(name string) bool {
	text, err := os.ReadFile(os.Getenv("KIPPER_FAULT_FILE"))
	return err == nil && slices.Contains(strings.Fields(string(text)), name)
}

// Sabotaged reports whether a test asks for "sabotage:FILTER", to see that the audit notices.
func Sabotaged(filter string) bool { return wanted("sabotage:" + filter) }
