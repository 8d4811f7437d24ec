package output

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/netip"
	"reflect"
	"strings"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/mask"
)

const (
	ecsVersion = "8.17.0"
	// rsyslog cuts a message at 8 KiB, and half a JSON object is of no use.
	maxDocumentBytes = 7500
	maxFieldBytes    = 2048
	timeFormat       = "2006-01-02T15:04:05.000000Z07:00"
)

// entry is an event with what it needs to stand alone. Its credentials are masked.
type entry struct {
	evidence.Event
	// about is nil for an event of no incident.
	about  *evidence.Incident
	health *Health
}

func newEntry(event evidence.Event, about *evidence.Incident) entry {
	// An answer is the decoy's own content, false credentials and all.
	if event.Kind == evidence.KindResponse {
		event.Detail = ""
	}
	masked := event.Rewrite(mask.Text)
	if event.Process != nil && len(event.Process.Args) > 0 {
		masked.Process.Args = mask.Arguments(event.Process.Args)
	}
	return entry{Event: masked, about: about}
}

var classes = map[evidence.Kind]struct{ kind, category, change string }{
	evidence.KindAttempt:   {"alert", "intrusion_detection", "info"},
	evidence.KindRequest:   {"event", "web", "access"},
	evidence.KindResponse:  {"event", "web", "info"},
	evidence.KindExec:      {"event", "process", "start"},
	evidence.KindRead:      {"event", "file", "access"},
	evidence.KindWrite:     {"event", "file", "change"},
	evidence.KindDNS:       {"event", "network", "protocol"},
	evidence.KindConnect:   {"event", "network", "connection"},
	evidence.KindSent:      {"event", "network", "info"},
	evidence.KindRevisit:   {"event", "intrusion_detection", "info"},
	evidence.KindWithheld:  {"event", "web", "error"},
	evidence.KindTrapped:   {"event", "intrusion_detection", "info"},
	evidence.KindReturned:  {"event", "intrusion_detection", "info"},
	evidence.KindEnd:       {"event", "session", "end"},
	evidence.KindAlert:     {"alert", "host", "info"},
	evidence.KindDeletion:  {"event", "database", "change"},
	evidence.KindHeartbeat: {"state", "host", "info"},
}

// On ECS's usual scale of 0 to 100.
var scores = [...]int{evidence.Probe: 21, evidence.Interaction: 73, evidence.Safety: 99}

// fields is a document under dotted names.
type fields map[string]any

func (f fields) set(name string, value any) {
	if reflected := reflect.ValueOf(value); !reflected.IsZero() {
		f[name] = value
	}
}

func (f fields) nested() map[string]any {
	top := map[string]any{}
	for name, value := range f {
		table, parts := top, strings.Split(name, ".")
		for _, part := range parts[:len(parts)-1] {
			if table[part] == nil {
				table[part] = map[string]any{}
			}
			table = table[part].(map[string]any)
		}
		table[parts[len(parts)-1]] = value
	}
	return top
}

// document is the entry as one line of JSON, with its texts cut until it fits.
func (e entry) document(node string) json.RawMessage {
	for limit := maxFieldBytes; ; limit /= 2 {
		line, _ := json.Marshal(e.shortened(limit).fields(node).nested())
		if len(line) <= maxDocumentBytes || limit <= 16 {
			return line
		}
	}
}

func (e entry) shortened(limit int) entry {
	shorten := func(text string) string { return incident.Shorten(text, max(limit, len("ffff:")*10)) }
	if e.Event = e.Rewrite(shorten); e.about != nil {
		e.about = new(evidence.RewriteIncident(*e.about, shorten))
	}
	if e.Process != nil {
		e.Process.Args = e.Process.Args[:min(len(e.Process.Args), limit/16)]
	}
	return e
}

func (e entry) message() string {
	if e.about == nil {
		return e.Text
	}
	return fmt.Sprintf("%s from %s on %s: %s %s", e.about.Patch, e.about.SourceIP, cmp.Or(e.about.Site, e.about.Server), e.Kind, e.Text)
}

func (e entry) fields(node string) fields {
	class := classes[e.Kind]
	if e.Escalates {
		class.kind = "alert"
	}
	f := fields{
		"@timestamp": e.Time.UTC().Format(timeFormat), "message": e.message(), "ecs.version": ecsVersion,
		"observer.name": node, "observer.product": "Kipper", "observer.type": "honeypot",
		"event.kind": class.kind, "event.category": []string{class.category}, "event.type": []string{class.change},
		"event.action": e.Kind, "event.dataset": "kipper.events", "event.severity": scores[e.Severity], "kipper.severity": e.Severity,
	}
	f.set("event.sequence", e.Number)
	f.set("kipper.detail", e.Detail)
	f.set("network.transport", e.Transport)
	f.set("kipper.routine", e.Routine)
	f.set("event.id", e.id(node))
	if e.about != nil {
		f.setIncident(e.about, e.Kind == evidence.KindEnd)
		f.setEnds(e)
	}
	if p := e.Process; p != nil {
		f.set("process.pid", p.PID)
		f.set("process.executable", p.Executable)
		f.set("process.args", p.Args)
		f.set("process.parent.pid", p.ParentPID)
		f.set("process.parent.name", p.ParentName)
	}
	if e.Kind == evidence.KindExec {
		f["process.command_line"] = e.Text
	}
	if file := e.File; file != nil {
		f.set("file.path", file.Path)
		// ECS has no type for a pipe, a socket or a device.
		f.set(cmp.Or(map[string]string{"special": "kipper.file_type"}[file.Type], "file.type"), file.Type)
		f.set("file.size", file.Size)
		f.set("file.hash.sha256", file.SHA256)
		f.set("file.target_path", file.Target)
	}
	if h := e.health; h != nil {
		f["kipper.health.workers"], f["kipper.health.warm_decoys"], f["kipper.health.lost_records"] = h.Workers, h.WarmDecoys, h.LostRecords
		f.set("kipper.health.problems", h.Problems)
	}
	return f
}

// id is the same each time that an event is sent. Its number alone would not do, as a new store counts from 1 again.
func (e entry) id(node string) string {
	sum := sha256.Sum256(fmt.Appendln(nil, node, e.Number, e.Incident, e.Time.UnixNano(), e.Kind))
	return hex.EncodeToString(sum[:16])
}

// setEnds gives the source and the destination. In what a decoy sends out, the visitor is neither.
func (f fields) setEnds(e entry) {
	if e.Kind != evidence.KindDNS && e.Kind != evidence.KindConnect && e.Kind != evidence.KindSent {
		f["network.direction"] = "inbound"
		f.set("source.ip", e.about.SourceIP)
		f.set("source.port", e.about.SourcePort)
		f.set("destination.ip", e.about.DestinationIP)
		f.set("destination.port", e.about.DestPort)
		return
	}
	f["network.direction"] = "outbound"
	f.set("source.ip", e.about.DestinationIP)
	if e.Kind == evidence.KindDNS {
		f.set("dns.question.name", strings.TrimSuffix(e.Text, "."))
	} else if endpoint, err := netip.ParseAddrPort(e.Destination); err == nil {
		f["destination.ip"], f["destination.port"] = endpoint.Addr(), endpoint.Port()
	} else if address, err := netip.ParseAddr(e.Destination); err == nil {
		f["destination.ip"] = address
	}
}

func (f fields) setIncident(i *evidence.Incident, ended bool) {
	f["kipper.incident"], f["kipper.outcome"], f["kipper.test"] = i.ID, i.Outcome, i.Test
	f.set("vulnerability.id", i.Patch)
	f.set("service.type", i.Server)
	f.set("url.domain", i.Site)
	f.set("kipper.blockable", i.Blockable)
	f.set("client.ip", i.SourceIP)
	f.set("client.port", i.SourcePort)
	f.set("server.ip", i.DestinationIP)
	f.set("server.port", i.DestPort)
	f.set("network.forwarded_ip", i.ClaimedIP)
	f.set("kipper.proxy_ip", i.ProxyIP)
	f.set("event.reason", i.Reason)
	f.set("container.name", i.Decoy)
	f.set("kipper.method", i.Method)
	f.set("kipper.tls", i.TLS)
	f.set("kipper.request", i.Request)
	f.set("kipper.commands", i.Commands)
	if ended {
		f.set("source.bytes", i.BytesFromClient)
		f.set("server.bytes", i.BytesToClient)
		f.set("kipper.more_attempts", i.MoreAttempts)
		f.set("kipper.lost_events", i.LostEvents)
		f.set("kipper.lost_bytes", i.LostBytes)
		f.set("kipper.missing", i.Missing)
	}
}
