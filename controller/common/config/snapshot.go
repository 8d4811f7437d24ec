package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
)

// Snapshot bounds the crawl of each server's sites, and says how often it is repeated.
type Snapshot struct {
	Pages     int      `toml:"pages"`
	TotalMB   int      `toml:"total_mb"`
	FileMB    int      `toml:"file_mb"`
	PerSecond int      `toml:"per_second"`
	Time      Duration `toml:"time"`
	Refresh   Duration `toml:"refresh"`
}

// SnapshotDir holds a server's last good snapshot.
func (c *Config) SnapshotDir(server string) string {
	return filepath.Join(c.StateDir, "snapshots", server)
}

func (s Snapshot) check() error {
	problems := []error{
		within("snapshot.pages", s.Pages, 1, 200_000),
		within("snapshot.total_mb", s.TotalMB, 1, 65536),
		within("snapshot.file_mb", s.FileMB, 1, 1024),
		within("snapshot.per_second", s.PerSecond, 1, 10_000),
		within("snapshot.time", s.Time.Duration, time.Second, 24*time.Hour),
	}
	if s.Refresh.Duration != 0 {
		problems = append(problems, within("snapshot.refresh", s.Refresh.Duration, time.Second, 365*24*time.Hour))
	}
	return errors.Join(problems...)
}

func (s Server) checkSnapshot() error {
	problems := []error{within("the number of patterns in exclude", len(s.Exclude), 0, 1000)}
	for _, pattern := range s.Exclude {
		if strings.Trim(pattern, "/") == "" || !doublestar.ValidatePattern(pattern) {
			problems = append(problems, fmt.Errorf(`exclude is %q; it must be like "*.zip", "/downloads" or "/var/www/html/private"`, pattern))
		}
	}
	for _, text := range s.Start {
		if start, err := url.Parse(text); err != nil || (start.Scheme != "http" && start.Scheme != "https") || start.Host == "" {
			problems = append(problems, fmt.Errorf(`start is %q; it must be like "https://shop.example/offers/"`, text))
		}
	}
	for _, text := range s.Listeners {
		if _, err := netip.ParseAddrPort(text); err != nil {
			problems = append(problems, fmt.Errorf(`listeners is %q; it must be like "127.0.0.1:8080" or "0.0.0.0:8443"`, text))
		}
	}
	return errors.Join(problems...)
}

// Excludes reports whether exclude names a URL's path or a file's, or a folder above it. A pattern
// that does not start with "/" can match at any depth.
func (s Server) Excludes(path string) bool {
	for _, pattern := range s.Exclude {
		pattern = strings.TrimSuffix(pattern, "/")
		if !strings.HasPrefix(pattern, "/") {
			pattern = "/**/" + pattern
		}
		if clean := filepath.Clean(path); doublestar.MatchUnvalidated(pattern, clean) || doublestar.MatchUnvalidated(pattern+"/**", clean) {
			return true
		}
	}
	return false
}
