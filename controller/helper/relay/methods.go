package relay

import (
	"net"
	"time"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/helper/traffic"
)

// How long the traffic helper has to take the rest of the tap.
const drainTimeout = 10 * time.Second

// Methods are its role's.
var Methods = []ipc.Handler{
	calls.JudgeMemory.Handle(func(call ipc.Call, brief calls.Brief) (string, error) {
		return traffic.JudgeMemory(brief, call.Files[0])
	}),
	calls.Carry.Handle(carry),
}

func carry(call ipc.Call, relaying calls.Relaying) (calls.Relayed, error) {
	client, err := linux.Conn[*net.TCPConn](call.Files[0])
	if err != nil {
		return calls.Relayed{}, err
	}
	defer client.Close()
	decoy, err := linux.Conn[*net.TCPConn](call.Files[1])
	if err != nil {
		return calls.Relayed{}, err
	}
	defer decoy.Close()
	reader, err := linux.Conn[*net.UnixConn](call.Files[2])
	if err != nil {
		return calls.Relayed{}, err
	}
	tap := newTap()
	go tap.drainInto(reader)
	relayed := Run(call.Context, client, decoy, relaying.Idle, traffic.NewGuard(relaying.Brief).Pass, tap.carried)
	tap.close()
	_ = reader.SetWriteDeadline(time.Now().Add(drainTimeout))
	return relayed, nil
}
