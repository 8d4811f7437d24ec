package timeline

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

// This file takes from each stream only what its sender has any business to say.

const (
	maxGiven      = 256
	maxSentBytes  = 200
	maxRemembered = 4 * maxEventsOfAKind
)

var conversationKinds = []evidence.Kind{evidence.KindRequest, evidence.KindResponse, evidence.KindRevisit, evidence.KindWithheld}

var (
	trafficSources = []evidence.Source{evidence.FromClient, evidence.FromDecoy, evidence.Packet}
	connectionName = regexp.MustCompile(`^(\d{1,12}(` + evidence.InFrames + `)?)?$`)
)

func (v *visit) foundTraffic(finding evidence.Finding) {
	if e := finding.Event; e != nil && slices.Contains(conversationKinds, e.Kind) {
		v.add(evidence.Event{Time: e.Time, Kind: e.Kind, Text: e.Text, Detail: e.Detail})
	} else if e != nil && e.Kind == evidence.KindGiven {
		v.noteHoneytoken(e.Text)
	} else if e != nil && e.Kind == evidence.KindConnect {
		v.add(evidence.Event{Time: e.Time, Kind: e.Kind, Text: e.Text, Destination: e.Destination, Transport: e.Transport})
	}
	if p := finding.Piece; p != nil && slices.Contains(trafficSources, p.Source) && connectionName.MatchString(p.Name) {
		v.keep(*p)
	}
}

var honeytoken = regexp.MustCompile(`^[[:alnum:]]{1,256}$`)

func (v *visit) noteHoneytoken(token string) {
	v.update(func(record *evidence.Incident) {
		if v.given < maxGiven && honeytoken.MatchString(token) {
			// The writer may still have the old list.
			v.given, record.Honeytokens = v.given+1, append(slices.Clip(record.Honeytokens), token)
		}
	})
}

var digest = regexp.MustCompile(`^([0-9a-f]{64})?$`)

func (v *visit) foundFile(finding evidence.Finding) {
	told := finding.Event
	if told == nil || told.File == nil || !digest.MatchString(told.File.SHA256) || !slices.Contains([]string{"", "file", "symlink", "special"}, told.File.Type) {
		return
	}
	event := evidence.Event{Time: told.Time, Kind: evidence.KindRead, Text: told.File.Path, File: &evidence.File{Path: told.File.Path}}
	if told.Process != nil {
		event.Process = &evidence.Process{PID: told.Process.PID}
	}
	if told.Kind == evidence.KindWrite {
		facts := *told.File
		facts.Kept = v.keepContent(facts, finding.Piece)
		if v.written[facts.Path] == facts {
			return
		}
		if len(v.written) < maxRemembered {
			v.written[facts.Path] = facts
		}
		event.Kind, event.File = evidence.KindWrite, &facts
	}
	v.add(event)
}

// keepContent reports whether the store has a file's content. A helper sends none that would not fit.
func (v *visit) keepContent(facts evidence.File, content *evidence.Piece) bool {
	if kept, known := v.kept[facts.SHA256]; known || facts.SHA256 == "" || len(v.kept) == maxRemembered {
		return kept
	}
	if content != nil && fmt.Sprintf("%x", sha256.Sum256(content.Data)) == facts.SHA256 {
		v.kept[facts.SHA256] = v.keep(evidence.Piece{Source: evidence.Content, Time: content.Time, Name: facts.SHA256, Data: content.Data})
	} else {
		v.kept[facts.SHA256] = false
		v.lose(0, facts.Size)
	}
	return v.kept[facts.SHA256]
}

func (v *visit) noteScript(pid int) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if len(v.scripts) == maxRemembered {
		clear(v.scripts)
	}
	v.scripts[pid] = true
}

func (v *visit) foundProgram(finding evidence.Finding) {
	exec := finding.Exec
	if exec == nil {
		return
	}
	// Starting PHP for a trap is Kipper's own doing. What the visitor's code does there is theirs.
	if string(exec.Arguments) == "php-cgi\x00" && string(exec.ParentName) == "php-fpm" && bytes.HasPrefix(exec.Executable, []byte("/usr/bin/php-cgi")) {
		v.noteScript(exec.PID)
		return
	}
	process := &evidence.Process{
		PID: exec.PID, Executable: incident.Printable(exec.Executable), ParentPID: exec.ParentPID, ParentName: incident.Printable(exec.ParentName),
	}
	var words []string
	arguments := bytes.Split(bytes.TrimSuffix(exec.Arguments, []byte{0}), []byte{0})
	for _, argument := range arguments {
		word := incident.Printable(argument)
		process.Args = append(process.Args, word)
		if word == "" || strings.Contains(word, " ") {
			word = `"` + word + `"`
		}
		words = append(words, word)
	}
	// A program can be started under any name.
	if !bytes.HasSuffix(exec.Executable, arguments[0]) || len(arguments[0]) == 0 {
		words[0] = "[" + process.Executable + "] " + words[0]
	}
	v.lose(0, exec.LostBytes)
	v.add(evidence.Event{Time: exec.Time, Kind: evidence.KindExec, Text: strings.Join(words, " "), Process: process})
}

func (v *visit) foundContact(finding evidence.Finding) {
	// The programs that stand in for back ends may have made some before the visitor came.
	if finding.Contact == nil || finding.Contact.Time.Before(v.began) {
		return
	}
	contact := *finding.Contact
	event := evidence.Event{Time: contact.Time, Kind: evidence.KindDNS, Text: contact.Sent, Destination: contact.Destination}
	if contact.Kind != "dns" {
		line, _, _ := bytes.Cut(evidence.Raw(contact.Sent), []byte("\n"))
		event.Kind, event.Transport, event.Detail = evidence.KindSent, "tcp", contact.Sent
		event.Text = incident.Shorten(incident.Printable(bytes.TrimSuffix(line, []byte("\r"))), maxSentBytes)
	}
	// A resolver asks for each kind of address at once.
	repeated := false
	v.update(func(record *evidence.Incident) {
		if count := len(record.Contacts); count == maxContacts {
			record.MoreContacts++
			return
		} else if count > 0 {
			last := record.Contacts[count-1]
			repeated = last.Kind == "dns" && last.Sent == contact.Sent && contact.Time.Sub(last.Time) < time.Second
		}
		record.Contacts = append(record.Contacts, contact)
	})
	if !repeated && contact.Sent != "" {
		v.add(event)
	}
}
