package indicator

import (
	"bufio"
	"bytes"
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/mask"
	"kipper/controller/recorder/store"
)

const maxURLBytes, maxContextBytes = 2048, 200

var (
	// A URL ends where a shell, a quote or a lookup such as ${jndi:...} would end it.
	links      = regexp.MustCompile(`(?i)\b(?:https?|t?ftp|ldaps?|rmi)://[\w.~:/?#\[\]@!*+,=%&-]+`)
	domainName = regexp.MustCompile(`^(?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\.)+[a-z][a-z0-9-]{0,61}[a-z0-9]$`)
	localName  = regexp.MustCompile(`\.(arpa|local|localhost|localdomain|internal|lan)$`)
	dotted     = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)
	// The fake network answers every name with one of these.
	madeUp = netip.MustParsePrefix("198.18.0.0/15")
)

type sighting struct {
	key
	time    time.Time
	context string
}

// search goes through one incident.
type search struct {
	store.Story
	// typed has the IPv4 addresses that the visitor wrote out.
	typed map[string]bool
	event evidence.Event
	found []sighting
}

func sightingsIn(story store.Story) []sighting {
	s := &search{Story: story, typed: map[string]bool{}}
	// Whoever misleads a browser chooses all of its request, so nothing in that counts unless a decoy acted on it.
	s.event = evidence.Event{Time: story.Time, Text: story.Request}
	s.takeRequestLine(story.Request)
	last := story.Time
	for _, s.event = range story.Events {
		s.take()
		if s.event.Kind == evidence.KindRequest || s.event.Kind == evidence.KindTrapped {
			last = s.event.Time
		}
	}
	if address, err := netip.ParseAddr(story.SourceIP); err == nil {
		role := map[bool]string{true: source, false: doubtfulSource}[story.Blockable]
		for _, at := range []time.Time{story.Time, last} {
			s.found = append(s.found, sighting{addressKey(address, role), at, story.Patch})
		}
	}
	return s.found
}

func addressKey(address netip.Addr, role string) key {
	return key{map[bool]string{true: ipv4, false: ipv6}[address.Is4()], address.WithZone("").String(), role}
}

func (s *search) take() {
	switch e := s.event; e.Kind {
	case evidence.KindRequest, evidence.KindTrapped:
		s.noteTyped(e.Detail)
		s.takeRequestLine(e.Text)
	case evidence.KindExec:
		s.noteTyped(e.Text)
		s.takeLinks(string(evidence.Raw(mask.Text(e.Text))), named)
	case evidence.KindDNS:
		s.takeHost(e.Text, contacted)
	case evidence.KindConnect:
		s.takeHost((&url.URL{Host: e.Destination}).Hostname(), contacted)
	case evidence.KindSent:
		if request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(evidence.Raw(mask.Text(e.Detail))))); err == nil {
			s.takeLinks("http://"+cmp.Or(request.Host, e.Destination)+request.URL.RequestURI(), contacted)
		}
	case evidence.KindWrite:
		// In a probe, what is written is the server's own cache or upload buffer.
		if s.Severity > evidence.Probe && e.File != nil && e.File.SHA256 != "" && e.File.Size > 0 {
			s.note(key{file, e.File.SHA256, written})
		}
	}
}

func (s *search) note(found key) {
	s.found = append(s.found, sighting{found, s.event.Time, incident.Shorten(mask.Text(s.event.Text), maxContextBytes)})
}

func (s *search) noteTyped(text string) {
	for _, address := range dotted.FindAllString(evidence.Unpercent(text), -1) {
		s.typed[address] = true
	}
}

// takeRequestLine reads the line as a form, in which + is a space and & ends a value.
func (s *search) takeRequestLine(line string) {
	if s.Blockable {
		plain := evidence.Unpercent(strings.NewReplacer("+", " ", "&", " ").Replace(string(evidence.Raw(mask.Text(line)))))
		s.noteTyped(plain)
		s.takeLinks(plain, named)
	}
}

func (s *search) takeLinks(text, role string) {
	for _, found := range links.FindAllString(text, -1) {
		found, _, _ = strings.Cut(found, "&&")
		parsed, err := url.Parse(strings.TrimRight(found, ".,&!?"))
		if err != nil || len(found) > maxURLBytes {
			continue
		}
		parsed.User, parsed.Host, parsed.Fragment = nil, strings.ToLower(parsed.Host), ""
		if s.takeHost(parsed.Hostname(), role) {
			s.note(key{link, parsed.String(), role})
		}
	}
}

// takeHost reports whether it is somebody else's on the internet: not the site itself, nor anything of the decoy's.
func (s *search) takeHost(host, role string) (isOutside bool) {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	address, err := netip.ParseAddr(host)
	found := key{domain, host, role}
	if err == nil {
		address = address.Unmap()
		found, isOutside = addressKey(address, role), address.IsGlobalUnicast() && !address.IsPrivate() && (!madeUp.Contains(address) || s.typed[host])
	} else {
		isOutside = domainName.MatchString(host) && !localName.MatchString(host)
	}
	if isOutside = isOutside && !slices.Contains([]string{strings.ToLower(s.Site), s.DestinationIP}, found.Value); isOutside {
		s.note(found)
	}
	return isOutside
}
