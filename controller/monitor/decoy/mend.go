package decoy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"kipper/controller/helper/fakenet"
	"kipper/controller/monitor/decoy/network"
)

// One decoy that does not start may be bad luck. This many in a row are a lasting fault.
const lastingFailures = 2

// baseVersion tells one base image from the next that is unpacked at the same path.
type baseVersion struct {
	device, inode uint64
	changed       syscall.Timespec
}

func versionOfBase(dir string) (baseVersion, error) {
	path := filepath.Join(dir, "etc", "passwd")
	var facts syscall.Stat_t
	if err := syscall.Stat(path, &facts); err != nil {
		return baseVersion{}, fmt.Errorf("decoys.base_image is not a root file system: %s: %w\n"+
			"hint: install kipper-decoy-root again, or run `sudo make` in Kipper's folder", path, err)
	}
	return baseVersion{facts.Dev, facts.Ino, facts.Ctim}, nil
}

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

func (p *Pool) mend(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Config.Deadlines.ContainerStart.Duration)
	defer cancel()
	if err := p.CRIU.Load(ctx); err != nil {
		return fmt.Errorf("%w\nhint: install Kipper's packages again, or run `sudo make` in its folder; `kipper doctor` checks the kernel", err)
	}
	if p.standIns == nil {
		standIns, err := fakenet.NewSet(p.site.Server.Backends, p.Config.Network.Ports, ReadPage)
		if err != nil {
			return err
		}
		p.standIns, p.addresses = standIns, append(network.HostAddresses(), standIns.ProgramAddresses()...)
	}
	base, err := versionOfBase(p.Config.Decoys.BaseImage)
	if err != nil {
		return err
	}
	if !p.hasLayersOn(base) {
		// The warm decoys lie on files that have gone.
		p.discardWarm()
	} else if p.built().filterVersion == p.site.Secrets.ContentVersion() {
		return nil
	}
	// Or else a credential has become known that the content was not searched for.
	return p.Rebuild()
}

func (p *Pool) built() Built {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.libraries.below.built
}

func (p *Pool) hasLayersOn(base baseVersion) bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.libraries == nil || p.libraries.below.base != base {
		return false
	}
	_, librariesErr := os.Stat(p.libraries.dir)
	_, siteErr := os.Stat(p.libraries.below.dir)
	return librariesErr == nil && siteErr == nil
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
