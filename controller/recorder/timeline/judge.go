package timeline

// This file says what an event means: for the incident's severity, for blocking its source, and for a reader.

import (
	"path"
	"slices"
	"strings"

	"kipper/controller/common/calls"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
)

// lookupFiles are those that the C library reads for any program that needs a user's or a host's name.
var lookupFiles = []string{"/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf"}

// program is what a process last started. Named has the lookup files that its arguments mention.
type program struct {
	executable string
	named      []string
}

func programOf(exec *evidence.Event) program {
	isUnnamed := func(file string) bool { return !strings.Contains(exec.Text, path.Base(file)) }
	return program{exec.Process.Executable, slices.DeleteFunc(slices.Clone(lookupFiles), isUnnamed)}
}

// readsByItself is false of the server, which has no executable here, and of a shell, which opens files for `<`.
func (p program) readsByItself(file string) bool {
	return p.executable != "" && path.Base(p.executable) != "sh" && slices.Contains(lookupFiles, file) && !slices.Contains(p.named, file)
}

// mayHaveBeenShared reports whether a connection ended because it turned out not to be the intruder's alone.
func mayHaveBeenShared(end string) bool { return strings.HasPrefix(end, calls.ErrSomebodyElse.Error()) }

// judge sees the events in order. A scanner sends its request and reads the answer; whoever runs,
// writes or contacts anything, or comes back for a honey file, is making use of the decoy.
func (t *timeline) judge(event *evidence.Event) {
	interacts := false
	switch event.Kind {
	case evidence.KindResponse:
		t.answered = true
	case evidence.KindRequest:
		// A scanner's next probe is no use of the decoy, though it comes after an answer.
		t.askedAgain = t.answered && t.revisits == 0
		t.revisits = max(0, t.revisits-1)
	case evidence.KindRevisit:
		t.revisits++
		interacts = strings.HasPrefix(event.Text, calls.OwnFile)
		// A hostile page must not be able to turn a mere probe into a ban.
		if t.record.Severity == evidence.Probe && strings.HasSuffix(event.Text, calls.Unblockable) {
			t.record.Blockable = false
		}
	case evidence.KindRead:
		interacts = t.askedAgain
	case evidence.KindReturned:
		// Without a decoy's answer, it may be what a hostile page has made a browser send.
		interacts = t.record.Outcome == incident.Decoy
	case evidence.KindConnect, evidence.KindWithheld, evidence.KindTrapped:
		// The server connects to its back ends by itself, and a probe can leave it without an answer.
	case evidence.KindExec:
		t.programs[event.Process.PID] = programOf(event)
		command := incident.Shorten(event.Text, maxCommandBytes)
		if interacts = true; len(t.record.Commands) < maxCommands && !slices.Contains(t.record.Commands, command) {
			t.record.Commands = append(t.record.Commands, command)
		}
	case evidence.KindWrite:
		// The server writes its own caches and temporary files, and a visitor's come from a program or a script.
		interacts = t.askedAgain || (event.Process != nil && t.scripts[event.Process.PID]) || slices.ContainsFunc(t.record.Missing, lacksPrograms)
	default:
		interacts = true
	}
	if event.File != nil && event.Process != nil {
		running := t.programs[event.Process.PID]
		event.Process.Executable = running.executable
		event.Routine = event.Kind == evidence.KindRead && running.readsByItself(event.File.Path)
	}
	if interacts && t.record.Severity == evidence.Probe {
		t.record.Severity, event.Escalates = evidence.Interaction, true
		if t.onEscalation != nil {
			t.onEscalation()
		}
	}
	event.Severity = t.record.Severity
}

func lacksPrograms(missing string) bool { return strings.HasPrefix(missing, calls.NoPrograms) }
