package container

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"

	"kipper/controller/common/calls"
	"kipper/controller/common/ipc"
	"kipper/controller/common/linux"
	"kipper/controller/common/rootfs"
	handoff "kipper/controller/monitor/decoy/network"
	"kipper/controller/task/network"
)

// Fit answers calls.FitContainer. A container whose limits are not in force gets no further.
// What it opens is closed when the task ends.
func Fit(call ipc.Call, spec calls.Container) (fittings calls.Fittings, err error) {
	initSocket, root, behaviour, writable := call.Files[0], call.Files[1], call.Files[2], call.Files[3]
	var recipe Recipe
	if err := json.Unmarshal(spec.Recipe, &recipe); err != nil {
		return fittings, err
	}
	init, err := linux.OpenProcess(spec.InitPID)
	if err != nil {
		return fittings, err
	}
	if err := checkRoot(init, root); err != nil {
		return fittings, err
	}
	if fittings.Cgroups, err = checkedCgroups(init, recipe.Limits); err != nil {
		return fittings, err
	}
	attached, err := network.Attach(init, append(network.Addresses(recipe.Home), recipe.ProgramAddresses...))
	if err != nil {
		return fittings, err
	}
	fittings.CgroupID, fittings.Link = cgroupID(fittings.Cgroups), attached.Link
	forHandoff, err := attached.ForHandoff(recipe.Patience)
	if err != nil {
		return fittings, err
	}
	// The server's layer lies below that of its libraries.
	contacts, forHelper, err := place{spec.Slot, root, attached}.standIns(recipe.StandIns, filepath.Join(spec.Layers[1], recipe.PagesDir), behaviour)
	if err != nil {
		return fittings, err
	}
	files := make([]*os.File, calls.NetworkFiles)
	var forRunner *os.File
	if fittings.HasRunner = recipe.RunsPHP; recipe.RunsPHP {
		if files[calls.RunnerFile], forRunner, err = (&handoff.Network{Files: forHandoff}).OneWayPair(); err != nil {
			return fittings, err
		}
	}
	if err := startPrograms(initSocket, recipe, forRunner); err != nil {
		return fittings, err
	}
	files[calls.ContactsFile] = contacts
	if files[calls.PacketsFile], err = attached.Packets(); err != nil {
		fittings.NoPackets = err.Error()
	}
	if files[calls.FileWatchFile], err = newFileWatch(spec.Slot.FirstUID()); err != nil {
		fittings.NoFileWatch = err.Error()
	}
	if spec.MarksDir != "" {
		first := spec.Slot.FirstUID()
		forMirror, err := newMirror(writable, spec.MarksDir, rootfs.Owner{UID: first + recipe.UID, GID: first + recipe.GID})
		if copy(files[calls.MirrorFiles:], forMirror); err != nil {
			fittings.NoMirror = err.Error()
		}
	}
	return fittings, giveAll(call, slices.Concat(files, forHandoff, forHelper))
}

// checkRoot makes sure that the number is still the container's init's.
func checkRoot(init *linux.Process, root *os.File) error {
	own, _ := os.Stat(init.Path("root"))
	if wanted, _ := root.Stat(); !os.SameFile(own, wanted) || !init.Alive() {
		return errors.New("its init has ended")
	}
	return nil
}

// startPrograms returns once init has given up its capabilities.
func startPrograms(initSocket *os.File, recipe Recipe, forRunner *os.File) error {
	conn, err := linux.Conn[*net.UnixConn](initSocket)
	if err != nil {
		return err
	}
	defer conn.Close()
	for _, program := range recipe.Programs {
		if err := linux.Send(conn, fmt.Appendf(nil, "%d %d %s", recipe.UID, recipe.GID, program)); err != nil {
			return err
		}
	}
	if forRunner != nil {
		if err := linux.Send(conn, fmt.Appendf(nil, "%d %d", recipe.UID, recipe.GID), forRunner); err != nil {
			return err
		}
	}
	if err := conn.CloseWrite(); err != nil {
		return err
	}
	if _, err := linux.Receive(conn, 1); err != nil {
		return errors.New("its init did not finish starting")
	}
	return nil
}

// giveAll puts /dev/null in the place of each nil, so that the others keep theirs.
func giveAll(call ipc.Call, files []*os.File) error {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	for i, file := range files {
		files[i] = cmp.Or(file, null)
	}
	return call.Give(files...)
}
