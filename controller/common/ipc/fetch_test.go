package ipc

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
)

// give hands back as many files as it is asked for, and fails afterwards if that is one.
const give Method[int, None] = "give"

func serving(t *testing.T) Line {
	ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		t.Fatal(err)
	}
	served, err := linux.Conn[*net.UnixConn](theirs)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { ours.Close() })
	handler := give.Handle(func(call Call, count int) (None, error) {
		if err := call.Give(slices.Repeat([]*os.File{os.Stdin}, count)...); err != nil || count != 1 {
			return None{}, err
		}
		return None{}, errors.New("it failed afterwards")
	})
	go func() {
		defer served.Close()
		_ = Table{Handlers: []Handler{handler}, CallsAtOnce: 1, ArgumentBytes: 64}.Serve(served)
	}()
	return Line{ours}
}

func TestFilesComeBackHoweverMany(t *testing.T) {
	line := serving(t)
	for _, count := range []int{0, 2, 2*linux.MaxFilesPerDatagram + 1} {
		_, given, err := give.Fetch(t.Context(), line, count)
		if linux.CloseAll(given...); err != nil || len(given) != count {
			t.Errorf("got %d of %d files, and %v", len(given), count, err)
		}
	}
}

func TestAFailureGivesNoFiles(t *testing.T) {
	line := serving(t)
	if _, given, err := give.Fetch(t.Context(), line, 1); err == nil || given != nil {
		t.Errorf("got %v and %v", given, err)
	}
	if _, err := give.Call(t.Context(), line, 2); err == nil {
		t.Error("files were given to a caller that takes none")
	}
}
