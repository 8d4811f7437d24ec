package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"time"
)

// Evidence bounds what the store keeps. docs/incidents.md describes each key.
type Evidence struct {
	IncidentMB int `toml:"incident_mb"`
	TotalMB    int `toml:"total_mb"`
	Incidents  int `toml:"incidents"`
	// Retention is zero to keep incidents until a quota is reached.
	Retention Duration `toml:"retention"`
}

// Listener is where the console or the metrics are served. An empty Listen switches it off.
type Listener struct {
	Listen   string `toml:"listen"`
	CertFile string `toml:"cert_file,omitempty"`
	KeyFile  string `toml:"key_file,omitempty"`
}

// NodeName is how events name this host.
func (c *Config) NodeName() string {
	hostname, _ := os.Hostname()
	return cmp.Or(c.Node, hostname)
}

func (c *Config) hideSecrets() {
	for i := range c.Secrets.Values {
		c.Secrets.Values[i] = notShown
	}
	for i := range c.Outputs {
		c.Outputs[i].hideSecrets()
	}
}

var nodeName = regexp.MustCompile(`^[\w.-]{0,255}$`)

func (c *Config) checkReporting() error {
	problems := []error{
		within("evidence.incident_mb", c.Evidence.IncidentMB, 1, 256),
		within("evidence.total_mb", c.Evidence.TotalMB, max(1, c.Evidence.IncidentMB), 1<<20),
		within("evidence.incidents", c.Evidence.Incidents, 1, 10_000_000),
		zeroOrWithin("evidence.retention", c.Evidence.Retention, time.Second, 10*365*24*time.Hour),
		zeroOrWithin("heartbeat", c.Heartbeat, time.Second, 24*time.Hour),
		c.Console.check("console"),
		c.Metrics.check("metrics"),
		within("the number of outputs", len(c.Outputs), 0, 16),
	}
	if !nodeName.MatchString(c.Node) {
		problems = append(problems, fmt.Errorf("node is %q; it must be at most 255 letters, digits, dots, hyphens and underscores", c.Node))
	}
	if address, err := netip.ParseAddrPort(c.Console.Listen); err == nil && !address.Addr().IsLoopback() && c.Console.CertFile == "" {
		problems = append(problems, errors.New("console.listen is not on loopback, so it needs cert_file and key_file to protect its token"))
	}
	for i := range c.Outputs {
		output := &c.Outputs[i]
		output.fillDefaults()
		err := output.check()
		if err == nil && slices.IndexFunc(c.Outputs, func(other Output) bool { return other.Target() == output.Target() }) != i {
			err = errors.New("an earlier output leads to the same place")
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("[[output]] number %d: %w", i+1, err))
		}
	}
	return errors.Join(problems...)
}

func zeroOrWithin(key string, value Duration, low, high time.Duration) error {
	if value.Duration == 0 {
		return nil
	}
	return within(key, value.Duration, low, high)
}

func checkKeyPair(prefix, certFile, keyFile string) error {
	if (certFile == "") != (keyFile == "") {
		return fmt.Errorf("%scert_file and %[1]skey_file go together", prefix)
	}
	return errors.Join(absoluteIfSet(prefix+"cert_file", certFile), absoluteIfSet(prefix+"key_file", keyFile))
}

func (l Listener) check(table string) error {
	if _, err := netip.ParseAddrPort(l.Listen); err != nil && l.Listen != "" {
		return fmt.Errorf(`%s.listen is %q; it must be like "127.0.0.1:8741", or empty`, table, l.Listen)
	}
	return checkKeyPair(table+".", l.CertFile, l.KeyFile)
}
