// Package lending replays lent requests in their decoys, and rebuilds the answers, so that no worker
// parses an intruder's bytes.
package lending

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
	"kipper/controller/helper/files"
	"kipper/controller/helper/traffic"
)

const (
	// One decoy replays this many requests at once, and the others wait. Any more get production's answer.
	maxReplaying, maxTaken = 16, 64
	// All decoys together replay this many, which bounds the helper's memory.
	maxReplayingInAll = 256
	maxLoanBytes      = 16 << 10
	maxRequestBytes   = maxBodyBytes + 128<<10
	// Most answers come sooner than this, and their worker is then woken only once.
	acknowledgeAfter = 3 * time.Millisecond
	// A worker waits this much longer than the helper, which thus is the one to give up and say why.
	workersGrace = time.Second
	// A socket takes this much without a reader.
	smallRequestBytes = 32 << 10
)

// Methods are its role's.
var Methods = []ipc.Handler{calls.Lend.Handle(serve)}

var replayingInAll = make(chan struct{}, maxReplayingInAll)

// lender serves one decoy. Each request has a goroutine, and they share all of this.
type lender struct {
	copies
	patience     time.Duration
	tap          *traffic.Tap
	marksSignals []*os.File
	// runner is nil if the decoy runs no PHP, and the spawner if it has no template.
	runner *os.File
	// given has the honeytokens that the timeline has been told of.
	given            sync.Map
	taken, replaying chan struct{}

	fromClient, toClient atomic.Int64
}

// serve returns once the monitor has sent its last loan, and all have their answers.
func serve(call ipc.Call, lending calls.Lending) (calls.Relayed, error) {
	loans, err := linux.Conn[*net.UnixConn](call.Files[0])
	if err != nil {
		return calls.Relayed{}, err
	}
	defer loans.Close()
	l := &lender{
		copies: copies{disabledPatches: lending.DisabledPatches}, patience: lending.Patience,
		marksSignals: call.Files[4:], taken: make(chan struct{}, maxTaken), replaying: make(chan struct{}, maxReplaying),
	}
	if lending.HasSpawner {
		l.spawner = call.Files[2]
	}
	if lending.HasRunner {
		l.runner = call.Files[3]
	}
	if l.tap, err = traffic.NewTap(call.Files[1]); err != nil {
		return calls.Relayed{}, err
	}
	defer l.tap.Close()
	defer l.close()
	l.prepare()
	var running sync.WaitGroup
	for {
		told, err := linux.Receive(loans, maxLoanBytes)
		if err != nil {
			running.Wait()
			return calls.Relayed{FromClient: l.fromClient.Load(), ToClient: l.toClient.Load()}, nil
		}
		running.Go(func() {
			defer linux.CloseAll(told.Files...)
			if err := l.take(call.Context, told); err != nil {
				l.tap.Note(evidence.KindWithheld, err.Error())
			}
		})
	}
}

func (l *lender) take(ctx context.Context, told linux.Datagram) error {
	select {
	case l.taken <- struct{}{}:
		defer func() { <-l.taken }()
	default:
		return errors.New("the decoy has 64 requests already")
	}
	var loan calls.Loan
	if err := json.Unmarshal(told.Data, &loan); err != nil {
		return err
	}
	worker, file := told.Files[0], told.Files[1]
	defer time.AfterFunc(acknowledgeAfter, func() { _ = wire.Acknowledge(worker, l.patience+workersGrace) }).Stop()
	ctx, cancel := context.WithTimeoutCause(ctx, l.patience, errors.New("the decoy did not answer in time"))
	defer cancel()
	for _, turns := range []chan struct{}{l.replaying, replayingInAll} {
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer l.prepare()
	rebuilt, err := l.answer(ctx, loan, told.Files[1:])
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	files.AwaitMarks(l.marksSignals)
	if err := give(rebuilt, worker, file); err != nil {
		return errors.New("the worker had stopped waiting")
	}
	l.toClient.Add(int64(len(rebuilt.body)))
	return nil
}

// answer takes the request's file, and any book of traps' answers.
func (l *lender) answer(ctx context.Context, loan calls.Loan, files []*os.File) (answer, error) {
	text, err := io.ReadAll(io.NewSectionReader(files[0], 0, maxRequestBytes))
	if err != nil {
		return answer{}, err
	}
	request, err := rebuildRequest(text, !loan.Proxied && !loan.Edited)
	if err != nil {
		return answer{}, err
	}
	if loan.Revisit != "" {
		l.tap.Note(evidence.KindRevisit, loan.Revisit)
	}
	l.tap.Carried(true, request.text)
	l.fromClient.Add(int64(len(request.text)))
	if !l.standsIn(loan) {
		return l.replay(ctx, loan, request)
	} else if len(files) < 2 {
		return answer{}, errors.New("the traps are not set")
	}
	said, err := l.standIn(ctx, loan, request, files[1])
	if err != nil {
		return answer{}, err
	}
	l.tap.Carried(false, said)
	return rebuildAnswer(bytes.NewReader(said), request.method, loan.Proxied)
}

func (l *lender) replay(ctx context.Context, loan calls.Loan, request request) (answer, error) {
	for {
		decoy, err := l.connect(loan)
		if err != nil {
			return answer{}, err
		}
		var said bytes.Buffer
		rebuilt, err := l.exchange(ctx, decoy, request, loan.Proxied, &said)
		// A server may close an idle connection just as it is used again.
		if said.Len() > 0 || !decoy.wasIdle || ctx.Err() != nil {
			l.tap.Carried(false, said.Bytes())
			return rebuilt, err
		}
	}
}

// exchange takes the connection over.
func (l *lender) exchange(ctx context.Context, decoy connection, request request, isProxied bool, said io.Writer) (answer, error) {
	isInTime := context.AfterFunc(ctx, func() { decoy.Close() })
	isSmall := len(request.text) <= smallRequestBytes
	// If a write fails, no answer comes either. A script may answer before it has read a large body.
	if write := func() { _, _ = decoy.Write(request.text) }; isSmall {
		write()
	} else {
		go write()
	}
	rebuilt, err := rebuildAnswer(io.TeeReader(decoy, said), request.method, isProxied)
	if isInTime() && err == nil && isSmall && !rebuilt.isLast {
		l.putBack(decoy)
	} else {
		decoy.Close()
	}
	return rebuilt, err
}

// give puts the body in the worker's file, in place of the request. A HEAD request's is all zeros.
func give(rebuilt answer, worker, file *os.File) error {
	head, _ := proto.Marshal(rebuilt.head)
	_, err := file.WriteAt(rebuilt.body, 0)
	if err == nil && len(rebuilt.body) < int(rebuilt.head.Length) {
		err = cmp.Or(file.Truncate(0), file.Truncate(int64(rebuilt.head.Length)))
	}
	if err != nil {
		return err
	}
	return linux.Post(worker, head)
}
