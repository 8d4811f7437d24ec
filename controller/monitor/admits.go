package monitor

import (
	"os"

	"kipper/controller/common/plan"

	"github.com/google/renameio/v2"
)

// admitsLink tells workers whose connections can be moved, so that they wait for no verdict that
// must be no. hp-lib/wire.proto describes it.
type admitsLink struct{ path, target string }

func newAdmitsLink(settings *plan.Plan) admitsLink {
	link := admitsLink{settings.Socket + ".admits", "tools"}
	if settings.Mode != plan.Decoy {
		link.target = "nobody"
	} else if settings.Admission.Browsers == plan.Decoy {
		link.target = "browsers"
	}
	return link
}

// mend puts the link in place in one step, unless it is right already.
func (l admitsLink) mend() (mended bool, err error) {
	if target, _ := os.Readlink(l.path); target == l.target {
		return false, nil
	}
	return true, renameio.Symlink(l.target, l.path)
}

func (l admitsLink) remove() { os.Remove(l.path) }
