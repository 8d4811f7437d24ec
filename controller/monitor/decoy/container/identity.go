package container

import "golang.org/x/sys/unix"

// CgroupID is how eBPF names the container's cgroup. It is zero if the host has only cgroup v1.
func (c *Container) CgroupID() uint64 {
	for _, dir := range c.cgroups {
		var system unix.Statfs_t
		var folder unix.Stat_t
		if unix.Statfs(dir, &system) == nil && system.Type == unix.CGROUP2_SUPER_MAGIC && unix.Stat(dir, &folder) == nil {
			return folder.Ino
		}
	}
	return 0
}
