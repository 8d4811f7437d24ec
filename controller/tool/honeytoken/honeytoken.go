// Package honeytoken lists the false credentials of an installation. Nothing real accepts one, so
// any use of one shows that somebody took it from a decoy.
package honeytoken

import (
	"bytes"
	"errors"
	"path"
	"slices"

	"kipper/controller/common/config"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/jail"
	"kipper/controller/recorder/store"
	"kipper/controller/recorder/transcript"
	"kipper/controller/task"
	"kipper/controller/task/seed"
	"kipper/decoy-images/honey"
)

// Token is one false credential.
type Token struct {
	Value  string `json:"value"`
	Server string `json:"server"`
	// Place is where the real credential is, or where this one is planted.
	Place string `json:"place"`
	// Incidents are the newest of those in which it was seen to be read. ReadIn counts them all, and HeldIn those whose decoy had it.
	Incidents []string `json:"incidents"`
	ReadIn    int      `json:"read_in"`
	HeldIn    int      `json:"held_in"`
}

const (
	maxListed = 20
	// This much of one incident's answers is unpacked for the search.
	maxDecodedBytes = 32 << 20
)

// shown is all that one incident's decoy is known to have let out.
type shown struct {
	texts      [][]byte
	readDotenv bool
}

func shownIn(records *store.Store, id string) (story store.Story, found shown, err error) {
	if story, err = records.Story(id); err != nil {
		return story, found, err
	}
	for _, event := range story.Events {
		found.texts = append(found.texts, []byte(event.Text), []byte(event.Detail))
		found.readDotenv = found.readDotenv || (event.Kind == evidence.KindRead && path.Base(event.Text) == ".env")
	}
	answers, err := records.Pieces(id, evidence.FromDecoy)
	room := maxDecodedBytes
	for _, message := range transcript.Read(story.Incident, answers) {
		found.texts = append(found.texts, message.Decode(max(room, len(message.Body))).Data)
		room -= len(found.texts[len(found.texts)-1])
	}
	return story, found, err
}

func (s shown) holds(value string) bool {
	return slices.ContainsFunc(s.texts, func(text []byte) bool { return bytes.Contains(text, []byte(value)) })
}

func (t *Token) count(incident string, wasRead bool) {
	if t.HeldIn++; wasRead {
		t.ReadIn, t.Incidents = t.ReadIn+1, append(t.Incidents[max(0, len(t.Incidents)+1-maxListed):], incident)
	}
}

// List returns the tokens of the present configuration, and all that a stored incident names. It gives up root.
func List(settings *config.Config) ([]*Token, error) {
	loaded, err := seed.Load(settings.StateDir)
	if err != nil {
		return nil, err
	}
	tokens, byValue := []*Token{}, map[[2]string]*Token{}
	add := func(server, value, place string) *Token {
		key := [2]string{server, value}
		if byValue[key] == nil {
			byValue[key] = &Token{Value: value, Server: server, Place: place, Incidents: []string{}}
			tokens = append(tokens, byValue[key])
		}
		return byValue[key]
	}
	planted, key := honey.Planted(loaded), loaded.TokenKey()
	for _, server := range settings.Servers {
		subject, err := task.NewSubject(settings, server)
		if err != nil {
			return nil, err
		}
		if _, err := subject.Secrets.Read(); err != nil {
			return nil, err
		}
		for _, credential := range subject.Secrets.Credentials() {
			if credential.Likely {
				add(server.Name, credential.Honey, credential.Place)
			}
		}
		for _, setting := range planted {
			add(server.Name, setting.Value, setting.Name+" in the decoy's .env")
		}
	}

	records, err := store.Read(settings.Database())
	if err != nil {
		return nil, err
	}
	defer records.Close()
	// What follows reads a visitor's bytes.
	if err := jail.Renounce(); err != nil {
		return nil, err
	}
	ids, err := records.IDs(store.Filter{Outcome: incident.Decoy})
	for _, id := range ids {
		story, found, err := shownIn(records, id)
		if errors.Is(err, store.ErrUnknown) {
			continue
		} else if err != nil {
			return nil, err
		}
		wasRead := map[string]bool{}
		for _, setting := range planted {
			story.Honeytokens, wasRead[setting.Value] = append(story.Honeytokens, setting.Value), found.readDotenv
		}
		for _, value := range slices.Compact(slices.Sorted(slices.Values(story.Honeytokens))) {
			place := "the server's environment, or an earlier configuration"
			if taker, isOurs := key.Taker(value); isOurs {
				place, wasRead[value] = "a trap's answer to "+taker, true
			}
			add(story.Server, value, place).count(id, wasRead[value] || found.holds(value))
		}
	}
	return tokens, err
}
