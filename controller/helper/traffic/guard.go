package traffic

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"

	"kipper/controller/common/calls"
	"kipper/controller/common/incident"
	"kipper/controller/common/wire"
	"kipper/hp-lib/marks"
)

const (
	// Twice what any of the servers accepts by default.
	maxHeldHeadBytes = 128 << 10
	// Such a head fits, even in small TLS records.
	maxHeldBytes = 1 << 20
	// No browser or proxy has a longer name for a header.
	maxNameBytes = 128
)

// Brief is what the guard knows of a connection.
type Brief struct {
	Line            []byte
	HTTP2, Browsers bool
	Secrets         *wire.TrafficSecrets
}

func briefOf(told calls.Brief) Brief {
	return Brief{told.Line, incident.Attempt{Request: string(told.Line)}.IsHTTP2(), told.Browsers, told.Secrets}
}

// follower reads what a client sends. It says how many of the last bytes so far may be part of a
// request whose headers are not all known yet. After an error it is of no more use.
type follower interface {
	read(data []byte) (held int, err error)
}

// markedHeader is the error for a header that a plain tool does not send.
type markedHeader struct {
	sender marks.Sender
	name   string
}

func (m markedHeader) Error() string {
	return fmt.Sprintf("a request had a %s's header, %s", strings.ToLower(string(m.sender)), m.name)
}

// judge goes by the list that libhp uses before a hand-off.
func (b Brief) judge(name, value string) error {
	if len(name) > maxNameBytes {
		return nil
	}
	sender := marks.Of(name)
	// A Shellshock probe is no browser's. A second Referer, which may be, is joined on with a comma.
	isProbe := isReferer(name) && strings.HasPrefix(value, "() {") && !strings.Contains(value, ", http")
	if sender == marks.Anyone || isProbe || (sender == marks.Browser && b.Browsers) {
		return nil
	}
	return markedHeader{sender, strings.ToLower(name)}
}

func isReferer(name string) bool { return strings.EqualFold(name, "referer") }

func (b Brief) follower() follower {
	// The hand-off can come in the middle of a head, so the first lines count as headers.
	var plain follower = &heads{brief: b, inHead: true}
	if b.HTTP2 {
		plain = newBlocks(b)
	}
	if b.Secrets == nil {
		return plain
	}
	opened := &sealed{plain: plain}
	opened.records, _, opened.keysErr = newRecords(b.Secrets)
	return opened
}

// JudgeMemory says whose request a decoy's memory holds already, if that is somebody else's.
func JudgeMemory(brief calls.Brief, memory *os.File) (whose string, err error) {
	defer survive(&err)
	err = withPages(memory, briefOf(brief).judgeMemory)
	if _, marked := errors.AsType[markedHeader](err); marked {
		return err.Error(), nil
	}
	return "", err
}

// One helper serves all visits, and a fault in reading one must not end the others.
func survive(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("%w: %v", calls.ErrUnfollowed, fault)
	}
}

// Guard holds a client's bytes until it knows that they are the same client's. One goroutine at a time uses it.
type Guard struct {
	client follower
	held   []byte
}

// NewGuard makes one.
func NewGuard(brief calls.Brief) *Guard { return &Guard{client: briefOf(brief).follower()} }

// Pass takes the client's next bytes, and returns those that may now go to the decoy. After an
// error none may.
func (g *Guard) Pass(data []byte) (_ []byte, err error) {
	defer survive(&err)
	// The follower gets a copy, as it may keep or change what it reads.
	held, err := g.client.read(bytes.Clone(data))
	if _, marked := errors.AsType[markedHeader](err); marked {
		return nil, fmt.Errorf("%w: %w", calls.ErrSomebodyElse, err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", calls.ErrUnfollowed, err)
	}
	all := append(g.held, data...)
	cleared := max(0, len(all)-max(0, held))
	g.held = all[cleared:]
	if len(g.held) > maxHeldBytes {
		return nil, fmt.Errorf("%w: a request's headers take over %d bytes", calls.ErrUnfollowed, maxHeldBytes)
	}
	return all[:cleared], nil
}
