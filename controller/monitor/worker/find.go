package worker

import (
	"encoding/binary"
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
)

const noticeBytes = 32 << 10

// notice matches the mapping in which libhp leaves its Hello. It is read-only once it is whole.
var notice = regexp.MustCompile(`(?m)^([0-9a-f]+)-\S+ r--p \S+ \S+ \S+ +/memfd:hp-hello \(deleted\)$`)

// Processes lists the server's master's children, newest first, and then that one. Any of them may be a worker.
func (s *Server) Processes() (pids []int) {
	master, err := s.masterPID()
	if err != nil {
		return nil
	}
	pids = linux.Children(master)
	slices.Reverse(pids)
	return append(pids, master)
}

// Open identifies a process as Identify does a caller.
func (s *Server) Open(pid int) (*Worker, error) {
	process, err := linux.OpenProcess(pid)
	if err != nil {
		return nil, err
	}
	return identify(process, []*Server{s})
}

// Reopen returns the same worker, to be closed on its own.
func (w *Worker) Reopen() (*Worker, error) {
	process, err := linux.OpenProcess(w.PID)
	if err != nil {
		return nil, err
	}
	if !w.Alive() {
		process.Close()
		return nil, errors.New("the worker has ended")
	}
	return &Worker{process, w.Server, w.Started}, nil
}

// PostedHello reads the Hello that the worker said when it sealed, whether or not anyone heard it.
func (w *Worker) PostedHello() (*wire.Hello, error) {
	maps, err := os.ReadFile(w.Path("maps"))
	if err != nil {
		return nil, err
	}
	match := notice.FindSubmatch(maps)
	if match == nil {
		return nil, errors.New("the process has posted no Hello")
	}
	address, err := strconv.ParseInt(string(match[1]), 16, 64)
	if err != nil {
		return nil, err
	}
	memory, err := os.Open(w.Path("mem"))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	posted := make([]byte, noticeBytes)
	if _, err := memory.ReadAt(posted, address); err != nil {
		return nil, err
	}
	size, packed := binary.NativeEndian.Uint32(posted), posted[4:]
	if int(size) > len(packed) || !w.Alive() {
		return nil, errors.New("the posted Hello is malformed, or its worker has ended")
	}
	hello := &wire.Hello{}
	return hello, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(packed[:size], hello)
}
