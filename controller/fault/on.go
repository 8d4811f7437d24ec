//go:build faults

package fault

import (
	"os"
	"syscall"
	"time"
)

// Reached kills or stalls the controller if the test asks for "kill:STAGE" or "stall:STAGE".
func Reached(stage string) {
	if Wanted("kill:" + stage) {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	if Wanted("stall:" + stage) {
		time.Sleep(2 * time.Second)
	}
}

// Wanted reports whether the file named by KIPPER_FAULT_FILE holds name.
func Wanted(name string) bool {
	text, err := os.ReadFile(os.Getenv("KIPPER_FAULT_FILE"))
	return err == nil && string(text) == name
}
