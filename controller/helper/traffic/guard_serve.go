package traffic

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"kipper/controller/common/linux"
	"kipper/controller/common/privsep"
	"kipper/hp-lib/marks"
)

const (
	// Twice what any of the servers accepts by default.
	maxHeldHeadBytes = 128 << 10
	// No browser or proxy has a longer name for a header.
	maxNameBytes = 128
)

var guardMethod = privsep.Declare("guard", serveGuard)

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

func verdictOn(held int, err error) verdict {
	if err == nil {
		return verdict{GoOn: true, Held: held}
	}
	_, marked := errors.AsType[markedHeader](err)
	return verdict{SomebodyElse: marked, Why: err.Error()}
}

func serveGuard(call privsep.Call, brief Brief) (_ struct{}, err error) {
	verdicts := json.NewEncoder(call.Stream)
	// One helper serves all visits, and a fault in reading one must not end the others.
	defer func() {
		if fault := recover(); fault != nil {
			err = verdicts.Encode(verdict{Why: fmt.Sprint(fault)})
		}
	}()
	conn, err := linux.Conn[*net.UnixConn](call.Files[0])
	if err != nil {
		return struct{}{}, err
	}
	defer conn.Close()
	last := verdictOn(0, withPages(call.Files[1], brief.judgeMemory))
	chunks, client := bufio.NewReader(conn), brief.follower()
	for verdicts.Encode(last) == nil && last.GoOn {
		var size uint32
		if binary.Read(chunks, binary.NativeEndian, &size) != nil {
			break
		}
		data := make([]byte, size)
		if _, err := io.ReadFull(chunks, data); err != nil {
			break
		}
		last = verdictOn(client.read(data))
	}
	return struct{}{}, nil
}
