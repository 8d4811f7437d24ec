package watch

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/linux"
	"kipper/controller/common/plan"
	"kipper/controller/monitor/child"
	"kipper/controller/monitor/decoy"
)

const (
	// A program waits at its start until all earlier events have been dealt with. So they keep
	// their order among the programs, and a file is copied before the next program can change it.
	fileEvents = unix.FAN_OPEN | unix.FAN_CLOSE_WRITE | unix.FAN_OPEN_EXEC_PERM
	// The recorder and the traffic helper are told this late, to leave the processor to the decoy's first answer.
	headStart   = 5 * time.Millisecond
	killTimeout = 5 * time.Second
	// The helper that collects a visitor's files has this long, and then the recorder.
	endTimeout = 15 * time.Second
)

// Visit is the watch on one decoy. Whoever owns the decoy owns it. From Begin to End, others call Carry, Lend and IsInteraction.
type Visit struct {
	watcher *Watcher
	decoy   *decoy.Decoy
	began   time.Time
	// What is written to findings, the recorder reads from streams. If it dies, the next reads on.
	streams, findings [calls.StreamCount]*os.File
	// The traffic helper reads from told what is sent to conversations, and the lender what is sent to loans.
	conversations, told, loans *os.File
	// Each is the call to that helper, which ends when it is closed.
	fileWatch, programWatch, lender, mirror *net.UnixConn
	// mirrorHelper is the decoy's own. marksSignals say whether it is behind.
	mirrorHelper         *child.Child
	marksSignals         []*os.File
	recording            context.Context
	stopRecording        context.CancelFunc
	fromClient, toClient atomic.Int64
	ending               atomic.Pointer[calls.Note]
}

// Prepare has the helpers get ready for a warm decoy's visit. The result is a *Visit.
func (w *Watcher) Prepare(watched *decoy.Decoy, server *plan.Server) (_ decoy.Watch, err error) {
	v := &Visit{watcher: w, decoy: watched}
	v.conversations, v.told, err = linux.FilePair(unix.SOCK_SEQPACKET)
	for stream := 0; err == nil && stream < calls.ContactStream; stream++ {
		v.streams[stream], v.findings[stream], err = linux.FilePair(unix.SOCK_STREAM | unix.SOCK_NONBLOCK)
	}
	if err == nil && (watched.Spawner != nil || watched.Runner != nil) {
		v.miss(calls.NoMirror, v.startMirror())
		err = v.startLender(server.DisabledPatches)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	v.streams[calls.ContactStream] = watched.Container.Files[calls.ContactsFile]
	v.miss(calls.NoFiles, v.watchFiles())
	if why := watched.Container.NoPackets; why != "" {
		v.miss(calls.NoPackets, errors.New(why))
	}
	v.miss(calls.NoPrograms, v.watchPrograms())
	return v, nil
}

// IsWhole reports whether the helpers that got ready still run.
func (v *Visit) IsWhole() bool {
	hasEnded := func(call *net.UnixConn) bool { return call != nil && linux.HasHungUp(call) }
	return !slices.ContainsFunc([]*net.UnixConn{v.fileWatch, v.programWatch, v.lender, v.mirror}, hasEnded)
}

// Attach starts the watches on programs and files, before anything of the visitor's runs.
func (v *Visit) Attach() {
	v.began = time.Now()
	if v.programWatch != nil {
		// The value counts the programs that the kernel had no room for.
		v.miss(calls.NoPrograms, v.watcher.watched.Put(v.decoy.Container.CgroupID, int64(0)))
	}
	if v.fileWatch != nil {
		// The helper alone keeps the group, so that if it dies, the kernel lets waiting programs go on.
		group, root := v.decoy.Container.Files[calls.FileWatchFile], v.decoy.Container.Root
		v.miss(calls.NoFiles, unix.FanotifyMark(int(group.Fd()), unix.FAN_MARK_ADD|unix.FAN_MARK_MOUNT, fileEvents, int(root.Fd()), ""))
		group.Close()
	}
}

// note does not wait, as the socket has room for the few that a visit has.
func (v *Visit) note(note calls.Note) { _ = json.NewEncoder(v.findings[calls.NoteStream]).Encode(note) }

func (v *Visit) miss(what string, err error) {
	if err != nil {
		v.note(calls.Note{Missing: what + err.Error()})
	}
}

func (v *Visit) watchPrograms() (err error) {
	w, findings, cgroup := v.watcher, v.findings[calls.ProgramStream], v.decoy.Container.CgroupID
	defer findings.Close()
	if <-w.ready; w.tracerErr != nil {
		return w.tracerErr
	}
	if cgroup == 0 {
		return errors.New("the host has no cgroup v2 hierarchy")
	}
	v.programWatch, err = calls.WatchPrograms.Open(context.Background(), w.helpers.ProgramWatch, cgroup, findings)
	return err
}

// Close ends the watch.
func (v *Visit) Close() {
	v.stopWatches()
	linux.CloseAll(slices.Concat(v.streams[:], v.findings[:], []*os.File{v.conversations, v.told, v.loans})...)
}

func (v *Visit) stopWatches() (lostExecs int64) {
	for _, call := range []*net.UnixConn{v.fileWatch, v.lender, v.mirror} {
		if call != nil {
			call.Close()
		}
	}
	if v.mirrorHelper != nil {
		v.mirrorHelper.Close()
	}
	if cgroup := v.decoy.Container.CgroupID; v.programWatch != nil {
		_ = v.watcher.watched.Lookup(cgroup, &lostExecs)
		_ = v.watcher.watched.Delete(cgroup)
		v.programWatch.Close()
	}
	return lostExecs
}

// Begin has the visit recorded. The client's port is that of a connection which has moved.
func (v *Visit) Begin(record incident.Attempt, clientPort uint16) {
	v.recording, v.stopRecording = context.WithCancel(context.Background())
	time.AfterFunc(headStart, func() {
		defer v.stopRecording()
		v.miss(calls.NoConversation, v.followTraffic(calls.Following{ClientPort: clientPort, ServerPort: record.DestPort, IncidentBytes: v.watcher.plan.IncidentBytes}))
		v.record(v.recording, record)
	})
}

// IsInteraction reports whether the recorder has seen the visitor make use of the decoy.
func (v *Visit) IsInteraction() bool { return linux.HasInput(v.findings[calls.NoteStream]) }

// End ends the decoy's processes, and waits for the evidence to be stored. Lent requests get their answers first,
// unless ctx ends.
func (v *Visit) End(ctx context.Context, why string) {
	v.finishLending(ctx)
	v.conversations.Close()
	v.decoy.Container.Kill()
	v.decoy.Container.Init.Wait(time.Now().Add(killTimeout))
	lostExecs := v.stopWatches()
	v.decoy.StopStandIns()
	v.collectFiles()
	relayed := calls.Relayed{FromClient: v.fromClient.Load(), ToClient: v.toClient.Load(), End: why}
	ending := calls.Note{Ending: &calls.Ending{Relayed: relayed, LostExecs: lostExecs}}
	v.ending.Store(&ending)
	defer time.AfterFunc(endTimeout, v.stopRecording).Stop()
	v.note(ending)
	<-v.recording.Done()
}

func (v *Visit) record(ctx context.Context, record incident.Attempt) {
	// Once nobody reads, a helper that waited to write would hold up the decoy.
	defer linux.CloseAll(v.streams[:]...)
	v.watcher.recorder.Deliver(ctx, 1, func(again bool) error {
		// The last recorder may have read the ending.
		if ending := v.ending.Load(); again && ending != nil {
			v.note(*ending)
		}
		_, err := calls.RecordVisit.Call(ctx, v.watcher.recorder, calls.Visit{Incident: record, Again: again}, v.streams[:]...)
		return err
	})
}

func (v *Visit) watchFiles() (err error) {
	findings, group := v.findings[calls.FileWatchStream], v.decoy.Container.Files[calls.FileWatchFile]
	defer findings.Close()
	if why := v.decoy.Container.NoFileWatch; why != "" {
		return errors.New(why)
	}
	watching := calls.Watching{MonitorPID: os.Getpid(), IncidentBytes: v.watcher.plan.IncidentBytes}
	v.fileWatch, err = calls.WatchFiles.Open(context.Background(), v.watcher.helpers.FileWatch, watching, findings, group, v.decoy.Listing())
	return err
}

func (v *Visit) followTraffic(following calls.Following) error {
	files := []*os.File{v.findings[calls.TrafficStream], v.told}
	defer linux.CloseAll(files...)
	if v.decoy.Container.NoPackets == "" {
		files = append(files, v.decoy.Container.Files[calls.PacketsFile])
	}
	return calls.FollowTraffic.Send(context.Background(), v.watcher.helpers.Traffic, following, files...)
}

func (v *Visit) collectFiles() {
	defer v.findings[calls.LeftFileStream].Close()
	ctx, cancel := context.WithTimeout(context.Background(), endTimeout)
	defer cancel()
	collection := calls.Collection{Since: v.began, IncidentBytes: v.watcher.plan.IncidentBytes}
	if err := v.decoy.Collect(ctx, collection, v.findings[calls.LeftFileStream]); err != nil {
		slog.Warn("cannot keep a visitor's files", "decoy", v.decoy.Name(), "error", err)
	}
}
