package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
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

// Values of Output.Type and Output.Format.
const (
	FileOutput    = "file"
	SyslogOutput  = "syslog"
	WebhookOutput = "webhook"
	SlackFormat   = "slack"
)

// Output is one place that events are sent to. docs/events.md describes each key.
type Output struct {
	Type      string `toml:"type"`
	Threshold string `toml:"threshold"`

	Path string `toml:"path,omitempty"`

	Address string `toml:"address,omitempty"`
	TLS     bool   `toml:"tls,omitempty"`

	URL        string   `toml:"url,omitempty"`
	Format     string   `toml:"format,omitempty"`
	Group      Duration `toml:"group,omitempty"`
	PerMinute  int      `toml:"per_minute,omitempty"`
	Heartbeats bool     `toml:"heartbeats,omitempty"`

	CAFile   string `toml:"ca_file,omitempty"`
	CertFile string `toml:"cert_file,omitempty"`
	KeyFile  string `toml:"key_file,omitempty"`
}

// Target is where the output leads. A webhook's can hold a secret.
func (o Output) Target() string { return o.Path + o.Address + o.URL }

// NodeName is how events name this host.
func (c *Config) NodeName() string {
	hostname, _ := os.Hostname()
	return cmp.Or(c.Node, hostname)
}

// HideSecrets readies the settings for showing.
func (c *Config) HideSecrets() {
	for i := range c.Secrets.Values {
		c.Secrets.Values[i] = "(not shown)"
	}
	for i, output := range c.Outputs {
		if address, err := url.Parse(output.URL); err == nil && output.URL != "" {
			c.Outputs[i].URL = address.Scheme + "://" + address.Host + "/(not shown)"
		}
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

func (o *Output) fillDefaults() {
	if o.Type == WebhookOutput {
		o.Threshold, o.Format = cmp.Or(o.Threshold, "interaction"), cmp.Or(o.Format, "json")
		o.Group, o.PerMinute = cmp.Or(o.Group, Duration{Duration: 10 * time.Second}), cmp.Or(o.PerMinute, 6)
	}
	o.Threshold = cmp.Or(o.Threshold, "probe")
}

func (o Output) check() error {
	problems := []error{
		oneOf("threshold", o.Threshold, "probe", "interaction", "safety"),
		absoluteIfSet("ca_file", o.CAFile), checkKeyPair("", o.CertFile, o.KeyFile),
	}
	// What is left once the type's own keys are taken out belongs to another type.
	rest, own := o, ""
	rest.Type, rest.Threshold = "", ""
	secured := o.TLS
	switch o.Type {
	case FileOutput:
		problems = append(problems, absolute("path", o.Path))
		rest.Path, own = "", "path"
	case SyslogOutput:
		if host, port, err := net.SplitHostPort(o.Address); err != nil || host == "" || port == "" {
			problems = append(problems, fmt.Errorf(`address is %q; it must be like "siem.example.org:6514"`, o.Address))
		}
		rest.Address, rest.TLS, own = "", false, "address and tls"
	case WebhookOutput:
		address, err := url.Parse(o.URL)
		if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
			return errors.New("url must start with http:// or https://, and name a host")
		}
		problems = append(problems, oneOf("format", o.Format, "json", SlackFormat),
			within("group", o.Group.Duration, 10*time.Millisecond, time.Hour), within("per_minute", o.PerMinute, 1, 6000))
		rest.URL, rest.Format, rest.Group, rest.PerMinute, rest.Heartbeats = "", "", Duration{}, 0, false
		secured, own = address.Scheme == "https", "url, format, group, per_minute and heartbeats"
	default:
		return oneOf("type", o.Type, FileOutput, SyslogOutput, WebhookOutput)
	}
	if secured {
		rest.CAFile, rest.CertFile, rest.KeyFile = "", "", ""
	}
	if rest != (Output{}) {
		problems = append(problems, fmt.Errorf("a %s output takes threshold, %s; ca_file, cert_file and key_file need TLS", o.Type, own))
	}
	return errors.Join(problems...)
}
