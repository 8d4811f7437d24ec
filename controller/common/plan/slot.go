package plan

import "fmt"

// UIDsPerSlot is the size of each container's id range.
const UIDsPerSlot = 1 << 16

// The blocks lie above systemd's range for containers.
const firstUID = 0x70000000

// Slot is the name and id range of one container at a time. The first of a block is for the helpers.
type Slot struct{ Block, Index int }

// Name is the container's name.
func (s Slot) Name() string { return fmt.Sprintf("kipper%d-%03d", s.Block, s.Index) }

// FirstUID is the host's id for the container's root.
func (s Slot) FirstUID() int { return firstUID + (s.Block*(MaxDecoys+1)+s.Index)*UIDsPerSlot }
