// Kipper-fitter is the task that works on one container, as root, and ends. It is a program of its
// own because each decoy needs it, and kipper-task takes three times as long to start.
package main

import (
	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/jail"
	"kipper/controller/task/container"
	"kipper/controller/task/network"
)

var methods = []ipc.Handler{
	calls.MountContainer.Handle(container.Mount),
	calls.FitContainer.Handle(container.Fit),
	calls.AddAddress.Handle(network.AddAddress),
	calls.CopyIn.Handle(container.CopyIn),
	calls.ClearSlot.Handle(container.ClearSlot),
}

func main() { jail.Main(func(jail.Start) ([]ipc.Handler, error) { return methods, nil }) }
