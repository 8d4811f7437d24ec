package config

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/incident"
	"kipper/controller/common/plan"
)

const maxSocketPath = 107

func within[T cmp.Ordered](key string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("%s is %v; it must be from %v to %v", key, value, low, high)
	}
	return nil
}

func oneOf(key, value string, allowed ...string) error {
	if !slices.Contains(allowed, value) {
		return fmt.Errorf("%s is %q; it must be one of: %s", key, value, strings.Join(allowed, ", "))
	}
	return nil
}

func absolute(key string, paths ...string) error {
	for _, path := range paths {
		if !filepath.IsAbs(path) {
			return fmt.Errorf("%s is %q; it must be an absolute path", key, path)
		}
	}
	return nil
}

func absoluteIfSet(key, path string) error {
	if path == "" {
		return nil
	}
	return absolute(key, path)
}

func (c *Config) check() error {
	problems := []error{
		oneOf("mode", c.Mode, Decoy, Observe),
		absolute("socket", c.Socket),
		absolute("state_dir", c.StateDir),
		within("the length of socket", len(c.Socket), 0, maxSocketPath),
		within("the length of state_dir", len(c.StateDir), 0, maxSocketPath-len("/admin.sock")),
		checkAdmission(c.Admission),
		absolute("traps.folder", c.Traps.Folder),
		c.checkReporting(),
		oneOf("decoys.handoff", c.Decoys.Handoff, incident.Prepared, incident.Checkpoint),
		within("decoys.max", c.Decoys.Max, 1, plan.MaxDecoys),
		within("decoys.warm", c.Decoys.Warm, 1, max(1, c.Decoys.Max/max(1, len(c.Servers)))),
		within("decoys.memory_mb", c.Decoys.MemoryMB, 32, 65536),
		within("decoys.disk_mb", c.Decoys.DiskMB, 16, 65536),
		within("decoys.processes", c.Decoys.Processes, 8, 4096),
		within("decoys.cpu_percent", c.Decoys.CPUPercent, 5, 6400),
		within("decoys.lifetime", c.Decoys.Lifetime.Duration, time.Second, 24*time.Hour),
		within("decoys.idle_timeout", c.Decoys.IdleTimeout.Duration, time.Second, 24*time.Hour),
		within("decoys.lease", c.Decoys.Lease.Duration, 0, 24*time.Hour),
		within("decoys.remember", c.Decoys.Remember.Duration, 0, 365*24*time.Hour),
		within("decoys.remember_mb", c.Decoys.RememberMB, 1, min(256, max(1, c.Decoys.DiskMB/2))),
		within("the number of network ports", len(c.Network.Ports), 0, 24),
		absolute("decoys.base_image", c.Decoys.BaseImage),
		within("deadlines.stage", c.Deadlines.Stage.Duration, 10*time.Millisecond, 2*time.Minute),
		within("deadlines.container_start", c.Deadlines.ContainerStart.Duration, time.Second, 10*time.Minute),
		within("deadlines.answer", c.Deadlines.Answer.Duration, 10*time.Millisecond, 50*time.Second),
	}
	problems = append(problems, absolute("secrets.files", c.Secrets.Files...))
	problems = append(problems, within("the number of secrets.patterns", len(c.Secrets.Patterns), 0, maxPatterns), c.Snapshot.check())
	for _, value := range c.Secrets.Values {
		problems = append(problems, within("the length of a value in secrets.values", len(value), 4, 4096))
	}
	for _, port := range c.Network.Ports {
		problems = append(problems, within("network.port.number", port.Number, 1, 65535), absoluteIfSet("network.port.page", port.Page))
		if (port.HTTP && port.Banner != "") || (!port.HTTP && port.Page != "") {
			problems = append(problems, fmt.Errorf("port %d has either http and a page, or a banner", port.Number))
		}
	}
	if len(c.Servers) == 0 {
		problems = append(problems, errors.New("there is no [[server]] table"))
	}
	for i, server := range c.Servers {
		err := server.check()
		if slices.IndexFunc(c.Servers, func(other Server) bool { return other.Name == server.Name }) != i {
			err = fmt.Errorf("%s is listed twice; run one controller for each instance", server.Name)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("[[server]] number %d: %w", i+1, err))
		}
	}
	return errors.Join(problems...)
}
