package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
)

func (v *Visit) startMirror() (err error) {
	fitted := v.decoy.Container
	if fitted.NoMirror != "" {
		return errors.New(fitted.NoMirror)
	} else if v.decoy.MarksDir == "" {
		return nil
	}
	files := fitted.Files[calls.MirrorFiles:calls.NetworkFiles]
	v.mirrorHelper = v.decoy.NewHelper(fitted.Writable)
	if v.mirror, err = calls.Mirror.Open(context.Background(), v.mirrorHelper, ipc.None{}, files...); err == nil {
		v.marksSignals = files[:2]
	}
	return err
}

func (v *Visit) startLender(disabledPatches []string) (err error) {
	var theirs, tap *os.File
	if v.loans, theirs, err = linux.FilePair(unix.SOCK_SEQPACKET); err == nil {
		tap, err = v.newTap(calls.Conversation{})
	}
	defer linux.CloseAll(theirs, tap)
	if err != nil {
		return err
	}
	spawner, runner := v.decoy.Spawner, v.decoy.Runner
	lending := calls.Lending{DisabledPatches: disabledPatches, Patience: v.watcher.plan.Deadlines.Answer, HasSpawner: spawner != nil, HasRunner: runner != nil}
	files := append([]*os.File{theirs, tap, cmp.Or(spawner, runner), cmp.Or(runner, spawner)}, v.marksSignals...)
	v.lender, err = calls.Lend.Open(context.Background(), v.watcher.helpers.Lender, lending, files...)
	return err
}

// Lend passes a worker's loan on, and does not wait.
func (v *Visit) Lend(loan calls.Loan, files []*os.File) error {
	told, _ := json.Marshal(loan)
	return linux.Post(v.loans, told, files...)
}

func (v *Visit) finishLending(ctx context.Context) {
	if v.lender == nil {
		return
	}
	v.loans.Close()
	_ = v.lender.SetReadDeadline(time.Now().Add(v.watcher.plan.Deadlines.Answer + killTimeout))
	defer context.AfterFunc(ctx, func() { _ = v.lender.CloseWrite() })()
	lent, _ := calls.Lend.Await(v.lender)
	v.count(lent)
}
