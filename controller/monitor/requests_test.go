package monitor

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/handoff"
)

func TestOnlyTheRecorderAndTheAdminsHelperMayAskAnything(t *testing.T) {
	want := map[string]string{
		calls.Recorder: "status give-store open-log open-readable",
		calls.Admin:    "status kill-decoy rearm expect-test raise-alert rebuild-decoys",
	}
	for _, role := range append(slices.Clone(roles), calls.VisitorFiles, "unknown") {
		var names []string
		for _, handler := range new(monitor).requestsOf(role) {
			names = append(names, handler.Name)
		}
		if got := strings.Join(names, " "); got != want[role] {
			t.Errorf("%s may ask for %q", role, got)
		}
	}
}

func TestTheRecorderGetsOnlyTheFilesThatTheSettingsName(t *testing.T) {
	dir := t.TempDir()
	log, link, named, other := dir+"/logs/events", dir+"/link", dir+"/named", dir+"/other"
	if err := errors.Join(os.WriteFile(named, nil, 0o600), os.WriteFile(other, nil, 0o600), os.Symlink(other, link)); err != nil {
		t.Fatal(err)
	}
	m := &monitor{Service: &handoff.Service{Plan: &plan.Plan{Recorder: plan.Recorder{
		Logs: []string{log, link, os.DevNull}, Readable: []string{named, dir},
	}}}}
	for _, each := range []struct {
		open       func(ipc.Call, string) (ipc.None, error)
		path       string
		isGiven    bool
		isWritable bool
	}{
		{m.openLog, log, true, true},
		{m.openReadable, named, true, false},
		{open: m.openLog, path: named},
		{open: m.openLog, path: link},
		{open: m.openLog, path: os.DevNull},
		{open: m.openReadable, path: log},
		{open: m.openReadable, path: other},
		{open: m.openReadable, path: dir},
		{open: m.openReadable, path: named + "/../other"},
	} {
		ours, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
		if err != nil {
			t.Fatal(err)
		}
		_, err = each.open(ipc.Call{Files: []*os.File{theirs}}, each.path)
		theirs.Close()
		sent, _ := linux.Receive(ours, 1)
		if (err == nil) != each.isGiven || (len(sent.Files) == 1) != each.isGiven {
			t.Errorf("%s: got %d files, and %v", each.path, len(sent.Files), err)
		} else if each.isGiven {
			if _, err := sent.Files[0].WriteString("x"); (err == nil) != each.isWritable {
				t.Errorf("writing to %s: got %v", each.path, err)
			}
		}
	}
}
