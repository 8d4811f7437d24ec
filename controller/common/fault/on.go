//go:build faults

package fault

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"kipper/controller/common/linux"
	"kipper/controller/common/wire"

	"google.golang.org/protobuf/proto"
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

func write(dir, name string, data []byte) {
	if file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644); err == nil {
		_, _ = file.Write(data)
		file.Close()
	}
}

// SpoilBaseline makes the pages fewer than their manifest says.
func SpoilBaseline(pages *os.File) {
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
		write(dir, "pipes-data.img", nil)
	case wanted("unknown-descriptor"):
		// One entry of four bytes: type PIPE, id 99.
		write(dir, "files.img", []byte{4, 0, 0, 0, 0x08, 2, 0x10, 99})
	}
}

// SpoilRedaction lets 16 bytes of a key through, as a broken redactor might.
func SpoilRedaction(dir string, manifest *os.File) {
	if wanted("leak-key") {
		packed, _ := os.ReadFile(linux.PathOf(manifest))
		var unpacked wire.Manifest
		_ = proto.Unmarshal(packed, &unpacked)
		write(dir, "pages-1.img", unpacked.Keys[0][3:3+16])
	}
}

// wanted reports whether the file named by KIPPER_FAULT_FILE has name among its words.
func wanted(name string) bool {
	text, err := os.ReadFile(os.Getenv("KIPPER_FAULT_FILE"))
	return err == nil && slices.Contains(strings.Fields(string(text)), name)
}

// Sabotaged reports whether a test asks for "sabotage:FILTER", to see that the audit notices.
func Sabotaged(filter string) bool { return wanted("sabotage:" + filter) }
