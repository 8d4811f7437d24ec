package decoy

import "os"

// Vantage is where a decoy is watched from. It is made while the decoy is warm, and goes with it.
type Vantage struct {
	Cgroup uint64
	// Packets is nil if PacketsErr is set.
	Packets    *os.File
	PacketsErr error
	// Changes is the layer that holds all that has been written in the decoy.
	Changes *os.File
}

func (d *Decoy) takeVantage() {
	d.Vantage = Vantage{Cgroup: d.Container.CgroupID(), Changes: d.writable}
	d.Vantage.Packets, d.Vantage.PacketsErr = d.Network.Packets()
}

// IsHoney reports whether a clean, absolute path is that of a false file: one that Kipper planted,
// or one of the admin's overlay.
func (d *Decoy) IsHoney(path string) bool {
	return d.Built().Planted[path]
}

// Built describes the files that it has beyond the base image and the server's libraries.
func (d *Decoy) Built() Built { return d.libraries.below.built }
