package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/textproto"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"time"

	"golang.org/x/net/http/httpguts"
)

// Values of Output.Type, Output.Format and Output.Index.
const (
	FileOutput       = "file"
	SyslogOutput     = "syslog"
	WebhookOutput    = "webhook"
	OpenSearchOutput = "opensearch"
	SlackFormat      = "slack"
	DefaultIndex     = "kipper-events"
)

const (
	maxHeaders = 32
	notShown   = "(not shown)"
)

// Output is one place that events are sent to. docs/events.md describes each key.
type Output struct {
	Type      string `toml:"type"`
	Threshold string `toml:"threshold"`

	Path string `toml:"path,omitempty"`

	Address string `toml:"address,omitempty"`
	TLS     bool   `toml:"tls,omitempty"`

	URL          string `toml:"url,omitempty"`
	Username     string `toml:"username,omitempty"`
	PasswordFile string `toml:"password_file,omitempty"`

	Format     string   `toml:"format,omitempty"`
	Group      Duration `toml:"group,omitempty"`
	PerMinute  int      `toml:"per_minute,omitempty"`
	Heartbeats bool     `toml:"heartbeats,omitempty"`

	Index        string `toml:"index,omitempty"`
	KeepTemplate bool   `toml:"keep_template,omitempty"`

	CAFile   string `toml:"ca_file,omitempty"`
	CertFile string `toml:"cert_file,omitempty"`
	KeyFile  string `toml:"key_file,omitempty"`

	Headers     map[string]string `toml:"headers,omitempty"`
	HeaderFiles map[string]string `toml:"header_files,omitempty"`
}

// Target is where the output leads. A webhook's can hold a secret.
func (o Output) Target() string { return o.Path + o.Address + o.URL + o.Index }

func (o *Output) hideSecrets() {
	if address, err := url.Parse(o.URL); err == nil && o.Type == WebhookOutput {
		o.URL = address.Scheme + "://" + address.Host + "/" + notShown
	} else if err == nil {
		o.URL = address.Redacted()
	}
	for name := range o.Headers {
		o.Headers[name] = notShown
	}
}

func (o *Output) fillDefaults() {
	switch o.Type {
	case WebhookOutput:
		o.Threshold, o.Format = cmp.Or(o.Threshold, "interaction"), cmp.Or(o.Format, "json")
		o.Group, o.PerMinute = cmp.Or(o.Group, Duration{Duration: 10 * time.Second}), cmp.Or(o.PerMinute, 6)
	case OpenSearchOutput:
		o.Index = cmp.Or(o.Index, DefaultIndex)
	}
	o.Threshold = cmp.Or(o.Threshold, "probe")
}

var indexName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,199}$`)

func (o Output) check() error {
	problems := []error{
		oneOf("threshold", o.Threshold, "probe", "interaction", "safety"),
		absoluteIfSet("ca_file", o.CAFile), checkKeyPair("", o.CertFile, o.KeyFile),
	}
	// What is left once the type's own keys are taken out belongs to another type.
	rest, own := o, ""
	rest.Type, rest.Threshold = "", ""
	secured := o.TLS
	if o.Type == WebhookOutput || o.Type == OpenSearchOutput {
		address, err := url.Parse(o.URL)
		if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
			return errors.New("url must start with http:// or https://, and name a host")
		}
		problems = append(problems, o.checkHeaders())
		rest.URL, rest.Username, rest.PasswordFile, rest.Headers, rest.HeaderFiles = "", "", "", nil, nil
		secured, own = address.Scheme == "https", "url, headers, header_files, username, password_file, "
	}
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
		problems = append(problems, oneOf("format", o.Format, "json", SlackFormat),
			within("group", o.Group.Duration, 10*time.Millisecond, time.Hour), within("per_minute", o.PerMinute, 1, 6000))
		rest.Format, rest.Group, rest.PerMinute, rest.Heartbeats = "", Duration{}, 0, false
		own += "format, group, per_minute and heartbeats"
	case OpenSearchOutput:
		if !indexName.MatchString(o.Index) {
			problems = append(problems, fmt.Errorf("index is %q; it must be up to 200 small letters, digits, dots, hyphens and underscores", o.Index))
		}
		rest.Index, rest.KeepTemplate, own = "", false, own+"index and keep_template"
	default:
		return oneOf("type", o.Type, FileOutput, SyslogOutput, WebhookOutput, OpenSearchOutput)
	}
	if secured {
		rest.CAFile, rest.CertFile, rest.KeyFile = "", "", ""
	}
	if !reflect.ValueOf(rest).IsZero() {
		problems = append(problems, fmt.Errorf("a %s output takes threshold, %s; ca_file, cert_file and key_file need TLS", o.Type, own))
	}
	return errors.Join(problems...)
}

// checkHeaders quotes no value, since a secret may have been put where its file belongs.
func (o Output) checkHeaders() error {
	names := slices.Concat(slices.Sorted(maps.Keys(o.Headers)), slices.Sorted(maps.Keys(o.HeaderFiles)))
	if (o.Username == "") != (o.PasswordFile == "") {
		return errors.New("username and password_file go together")
	} else if o.Username != "" {
		names = append(names, "Authorization")
	}
	seen := map[string]bool{}
	for _, name := range names {
		switch canonical := textproto.CanonicalMIMEHeaderKey(name); {
		case !httpguts.ValidHeaderFieldName(name):
			return errors.New("the name of a header must be one word, without its colon")
		case canonical == "Host" || canonical == "Content-Length" || canonical == "Transfer-Encoding":
			return fmt.Errorf("the header %s follows from the request, and cannot be set", name)
		case !httpguts.ValidHeaderFieldValue(o.Headers[name]):
			return fmt.Errorf("the header %s must be one line", name)
		case seen[canonical]:
			return fmt.Errorf("the header %s is set twice", name)
		default:
			seen[canonical] = true
		}
	}
	for _, path := range append(slices.Collect(maps.Values(o.HeaderFiles)), cmp.Or(o.PasswordFile, "/")) {
		if absolute("", path) != nil {
			return errors.New("header_files and password_file take the absolute path of a file that holds the secret")
		}
	}
	return within("the number of headers", len(names), 0, maxHeaders)
}
