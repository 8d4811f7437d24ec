// Package output sends events to files, syslog servers, webhooks and OpenSearch. Each output reads the
// store at its own pace, so one that is down holds nothing up, and later goes on where it stopped.
package output

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/status"
	"kipper/controller/recorder/store"
)

// Health is what a heartbeat says.
type Health struct {
	Workers, WarmDecoys int
	LostRecords         int64
	Problems            []string
}

// Source is where events come from.
type Source struct {
	Node string
	// Events is read, and Cursors written.
	Events, Cursors *store.Store
	Changed         func() <-chan struct{}
	Heartbeat       time.Duration
	Health          func() Health
	// OpenLog and ReadFile reach the files that the settings name.
	OpenLog  func(path string) (*os.File, error)
	ReadFile func(path string) ([]byte, error)
}

// Set is the running outputs.
type Set struct {
	source  Source
	feeds   []*feed
	stop    context.CancelFunc
	running sync.WaitGroup
}

// New readies the outputs, each at the place where it last stopped.
func New(outputs []config.Output, source Source) (*Set, error) {
	set, named := &Set{source: source}, map[string]int{}
	for _, settings := range outputs {
		f := &feed{Source: source, key: fmt.Sprintf("%x", sha256.Sum256([]byte(settings.Type+" "+settings.Target())))}
		name := settings.Type + " " + settings.Target()
		switch settings.Type {
		case config.FileOutput:
			f.sink = &file{node: source.Node, path: settings.Path, openLog: source.OpenLog}
		case config.SyslogOutput:
			f.sink = &syslog{node: source.Node, readFile: source.ReadFile, settings: settings}
		case config.OpenSearchOutput:
			address, _ := url.Parse(settings.URL)
			f.sink = &openSearch{node: source.Node, caller: caller{settings, source.ReadFile}, rejected: &f.rejected, settled: map[string]bool{}}
			name = settings.Type + " " + address.Host
		case config.WebhookOutput:
			address, _ := url.Parse(settings.URL)
			f.sink, name = &webhook{source.Node, caller{settings, source.ReadFile}}, settings.Type+" "+address.Host
			f.group, f.spacing = settings.Group.Duration, time.Minute/time.Duration(settings.PerMinute)
			if !settings.Heartbeats {
				f.Heartbeat = 0
			}
		}
		if named[name]++; named[name] > 1 {
			name += fmt.Sprintf(" (%d)", named[name])
		}
		var err error
		f.status.Name = name
		if f.cursor, err = source.Cursors.Cursor(f.key); err == nil {
			err = f.threshold.UnmarshalText([]byte(settings.Threshold))
		}
		if err != nil {
			return nil, fmt.Errorf("the output %s: %w", name, err)
		}
		set.feeds = append(set.feeds, f)
	}
	return set, nil
}

// Start starts to send.
func (s *Set) Start() {
	var ctx context.Context
	ctx, s.stop = context.WithCancel(context.Background())
	for _, f := range s.feeds {
		s.running.Go(func() { f.run(ctx) })
	}
	s.ReopenLogs()
}

// ReopenLogs opens each file anew, as after it has been rotated.
func (s *Set) ReopenLogs() {
	for _, f := range s.feeds {
		if log, ok := f.sink.(*file); ok {
			log.close()
			// An empty batch makes the file. If that fails, the next event reports it.
			_ = log.send(context.Background(), batch{})
		}
	}
}

// Close gives each output a second for what is left. The rest is sent after the next start.
func (s *Set) Close() {
	if s.stop != nil {
		s.stop()
	}
	s.running.Wait()
}

// Status reports on each output.
func (s *Set) Status() []status.Output {
	statuses := []status.Output{}
	for _, f := range s.feeds {
		last, _ := s.source.Events.LastEvent()
		f.mutex.Lock()
		own := f.status
		own.Behind, own.Rejected = max(0, last-f.cursor), f.rejected.Load()
		f.mutex.Unlock()
		statuses = append(statuses, own)
	}
	return statuses
}

func heartbeat(health Health) entry {
	text := fmt.Sprintf("running, with %d workers and %d warm decoys", health.Workers, health.WarmDecoys)
	if len(health.Problems) > 0 {
		text += "; " + strings.Join(health.Problems, "; ")
	}
	return entry{Event: evidence.Event{Time: time.Now(), Kind: evidence.KindHeartbeat, Text: text}, health: &health}
}

// tlsConfig reads its files at each connection, so that a renewed certificate needs no restart.
func tlsConfig(settings config.Output, readFile func(string) ([]byte, error)) (*tls.Config, error) {
	secured := &tls.Config{MinVersion: tls.VersionTLS12}
	if settings.CAFile != "" {
		text, err := readFile(settings.CAFile)
		if err != nil {
			return nil, err
		}
		if secured.RootCAs = x509.NewCertPool(); !secured.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate in PEM", settings.CAFile)
		}
	}
	if settings.CertFile != "" {
		pair, err := keyPair(settings, readFile)
		if err != nil {
			return nil, err
		}
		secured.Certificates = []tls.Certificate{pair}
	}
	return secured, nil
}

func keyPair(settings config.Output, readFile func(string) ([]byte, error)) (tls.Certificate, error) {
	certificate, err := readFile(settings.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := readFile(settings.KeyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
