package handoff

import (
	"os"
	"sync"

	"kipper/controller/monitor/handoff/redact"
)

// firstBaseline is the one that a server's later workers of the same generation borrow pages from.
type firstBaseline struct {
	mutex      sync.Mutex // held while a whole baseline is made, so that a generation has only one
	generation uint64
	texts      *os.File
	whole      *redact.Baseline
}

// cleanBeside calls clean with what a worker can borrow from, or with nil. One that was cleaned of
// other texts is no use: it could still hold a credential that is known by now.
func (f *firstBaseline) cleanBeside(
	generation uint64, texts *os.File, clean func(sibling *redact.Baseline) (*redact.Baseline, error),
) (*redact.Baseline, error) {
	f.mutex.Lock()
	if f.whole != nil && generation != 0 && generation == f.generation && texts == f.texts {
		// Without a sibling it is cleaned whole.
		sibling, _ := f.whole.Reopen()
		f.mutex.Unlock()
		defer sibling.Close()
		return clean(sibling)
	}
	defer f.mutex.Unlock()
	made, err := clean(nil)
	if err == nil {
		f.whole.Close()
		f.generation, f.texts = generation, texts
		f.whole, _ = made.Reopen()
	}
	return made, err
}
