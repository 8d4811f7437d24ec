package relay

import (
	"net"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/helper/files"
	"kipper/controller/helper/traffic"
)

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
	tap, err := traffic.NewTap(call.Files[2])
	if err != nil {
		return calls.Relayed{}, err
	}
	defer tap.Close()
	return Run(call.Context, client, decoy, relaying.Idle, traffic.NewGuard(relaying.Brief).Pass, func(fromClient bool, data []byte) {
		if tap.Carried(fromClient, data); !fromClient {
			files.AwaitMarks(call.Files[3:])
		}
	}), nil
}
