package handoff

import (
	"os"
	"sync"

	"kipper/controller/monitor/handoff/redact"
)

// firstBaseline is the one that a server's later workers of the same generation borrow pages from.
type firstBaseline struct {
	mutex      sync.Mutex // held while a baseline is made, so that only one of a generation is whole
	generation uint64
	texts      *os.File
	lender     *redact.Lender
}

// await returns what a worker can borrow from, if anything. Call done with the worker's baseline, or nil.
// One that was cleaned of other texts is no use: it could still hold a credential that is known by now.
func (f *firstBaseline) await(generation uint64, texts *os.File) (lender *redact.Lender, done func(*redact.Baseline)) {
	f.mutex.Lock()
	if f.lender != nil && generation != 0 && generation == f.generation && texts == f.texts {
		return f.lender, func(*redact.Baseline) { f.mutex.Unlock() }
	}
	return nil, func(made *redact.Baseline) {
		defer f.mutex.Unlock()
		if made != nil {
			f.lender.Close()
			f.generation, f.texts, f.lender = generation, texts, made.Lend()
		}
	}
}

func (f *firstBaseline) close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.lender.Close()
	f.lender = nil
}
