package decoy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"kipper/controller/common/stamp"
)

// One decoy that does not start may be bad luck. This many in a row are a lasting fault.
const lastingFailures = 2

// Mend makes whatever decoys are built from and is not there, as at the start or after somebody has
// removed it. While it fails, the pool has no decoy. Only Run may call it once that has begun.
func (p *Pool) Mend(ctx context.Context) error {
	err := p.mend(ctx)
	p.mutex.Lock()
	p.broken = err
	p.mutex.Unlock()
	if err != nil {
		p.discardWarm()
	}
	return err
}

func (p *Pool) mend(ctx context.Context) error {
	loading, cancel := context.WithTimeout(ctx, p.Plan.Deadlines.ContainerStart)
	defer cancel()
	if err := p.CRIU.Load(loading); err != nil {
		return fmt.Errorf("%w\nhint: install Kipper's packages again, or run `sudo make` in its folder; `kipper doctor` checks the kernel", err)
	}
	if !p.hasLayers() {
		// The warm decoys lie on files that have gone.
		p.discardWarm()
	} else if p.contentVersion() == p.prepare.ContentVersion() {
		return nil
	}
	// Or else a credential has become known that the content was not searched for.
	return p.Rebuild(ctx)
}

// baseVersion tells one base image from the next that is unpacked at the same path.
func (p *Pool) baseVersion() stamp.Stamp {
	return stamp.Of(filepath.Join(p.Plan.Decoys.BaseImage, "etc", "passwd"))
}

func (p *Pool) contentVersion() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.libraries.below.built.ContentVersion
}

func (p *Pool) hasLayers() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.libraries == nil || p.libraries.below.base != p.baseVersion() {
		return false
	}
	_, librariesErr := os.Stat(p.libraries.dir)
	_, contentErr := os.Stat(p.libraries.below.dir)
	return librariesErr == nil && contentErr == nil
}

// Broken says why the pool can get no new decoy until somebody cures it, if that is so.
func (p *Pool) Broken() error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.broken == nil && p.failedStarts >= lastingFailures {
		return p.lastError
	}
	return p.broken
}
