package timeline

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/linux"
)

const (
	// Events come by several ways. Each is held for some turns, so that they are stored in order.
	flushInterval = 100 * time.Millisecond
	turnsHeld     = 3
	// The helpers have this long after a visit's end.
	finishTimeout = 10 * time.Second
	maxLineBytes  = 256 << 10
)

// visit reads the streams of one visit. Each has a goroutine, and all share the timeline.
type visit struct {
	*timeline
	began time.Time
	// The two streams of files are read one after the other, and so have these to themselves. Written
	// is the last that was noted of each path, and kept says of each hash whether its content is stored.
	written map[string]evidence.File
	kept    map[string]bool
	// given counts the honeytokens that traps have handed out.
	given int
	// unwatched is what the monitor has said cannot be gathered. Read it once notesRead is closed.
	unwatched []string
	notesRead chan struct{}
}

// Record returns once the visit has ended and all of it is with the writer, or once ctx has ended.
// The incident may be one that trapped requests, or an earlier recorder, have begun. Record closes the streams.
func (o *Open) Record(ctx context.Context, told calls.Visit, files []*os.File) error {
	begun := o.begin(told.Incident)
	if begun == nil {
		return nil
	}
	defer o.end(told.Incident.ID)
	if told.Again {
		begun.miss("what the recorder held when it died or hung")
	}
	streams := make([]*net.UnixConn, calls.StreamCount)
	for i := range streams {
		var err error
		if streams[i], err = linux.Conn[*net.UnixConn](files[i]); err != nil {
			return err
		}
		defer streams[i].Close()
		defer context.AfterFunc(ctx, func() { streams[i].Close() })()
	}
	v := &visit{timeline: begun, began: told.Incident.Time, written: map[string]evidence.File{}, kept: map[string]bool{}, notesRead: make(chan struct{})}
	v.update(func(record *evidence.Incident) {
		v.unwatched = slices.Clone(record.Missing)
		v.onEscalation = func() { _, _ = streams[calls.NoteStream].Write([]byte{0}) }
		if record.Severity > evidence.Probe {
			v.onEscalation()
		}
	})
	var running sync.WaitGroup
	running.Go(func() { v.follow(streams[calls.TrafficStream], maxLineBytes, calls.NoConversation, v.foundTraffic) })
	running.Go(func() { v.follow(streams[calls.ProgramStream], maxLineBytes, calls.NoPrograms, v.foundProgram) })
	running.Go(func() { v.follow(streams[calls.ContactStream], maxLineBytes, calls.NoContacts, v.foundContact) })
	running.Go(func() {
		// A line can hold a file's content, in base64.
		lineBytes := maxLineBytes + 3*int(v.share(string(evidence.Content)))
		v.follow(streams[calls.FileWatchStream], lineBytes, calls.NoFiles, v.foundFile)
		v.follow(streams[calls.LeftFileStream], lineBytes, calls.NoLeftFiles, v.foundFile)
	})
	flushing, stopFlushing := context.WithCancel(ctx)
	running.Go(func() { v.flushByTurns(flushing) })

	ending := v.readNotes(streams[calls.NoteStream])
	close(v.notesRead)
	stopFlushing()
	for _, stream := range streams {
		_ = stream.SetReadDeadline(time.Now().Add(finishTimeout))
	}
	running.Wait()
	v.lose(ending.LostExecs, 0)
	v.update(func(record *evidence.Incident) {
		record.Ended, record.End = time.Now().UTC(), ending.End
		record.Blockable = record.Blockable && !mayHaveBeenShared(ending.End)
		record.BytesFromClient, record.BytesToClient = ending.FromClient, ending.ToClient
	})
	v.flush(time.Now())
	return nil
}

// flushByTurns holds events for a count of turns and not for a time, so that after a stall of the
// whole machine the other streams get to catch up.
func (v *visit) flushByTurns(ctx context.Context) {
	var turns [turnsHeld]time.Time
	for turn := 0; linux.Sleep(ctx, flushInterval); turn = (turn + 1) % turnsHeld {
		v.flush(turns[turn])
		turns[turn] = time.Now()
	}
}

// lines yields each line that is a T. An earlier recorder may have read the start of the first.
func lines[T any](stream io.Reader, maxBytes int) iter.Seq[T] {
	return func(yield func(T) bool) {
		scanner := bufio.NewScanner(stream)
		scanner.Buffer(nil, maxBytes)
		for scanner.Scan() {
			var line T
			if json.Unmarshal(scanner.Bytes(), &line) == nil && !yield(line) {
				return
			}
		}
	}
}

func (v *visit) readNotes(stream io.Reader) calls.Ending {
	for note := range lines[calls.Note](stream, maxLineBytes) {
		if note.Ending != nil {
			return *note.Ending
		}
		v.miss(note.Missing)
		v.unwatched = append(v.unwatched, note.Missing)
	}
	return calls.Ending{Relayed: calls.Relayed{End: "the controller died"}}
}

func (v *visit) follow(stream *net.UnixConn, maxBytes int, what string, take func(evidence.Finding)) {
	for finding := range lines[evidence.Finding](stream, maxBytes) {
		take(finding)
		if finding.Missing != "" {
			v.miss(finding.Missing)
		}
		v.lose(finding.LostEvents, finding.LostBytes)
		if finding.Finished {
			return
		}
	}
	// A helper that went on writing would otherwise wait for ever.
	_ = stream.CloseRead()
	// A watch that could not be made had no helper.
	<-v.notesRead
	if !slices.ContainsFunc(v.unwatched, func(note string) bool { return strings.HasPrefix(note, what) }) {
		v.miss(what + "the helper did not finish")
	}
}
