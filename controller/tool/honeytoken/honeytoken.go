// Package honeytoken lists the false credentials of an installation. Nothing real accepts one, so
// any use of one shows that somebody took it from a decoy.
package honeytoken

import (
	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/store"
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
	// Incidents are those whose decoy held it.
	Incidents []string `json:"incidents"`
}

// List returns the tokens of the present configuration, and all that a stored incident names.
func List(settings *config.Config) ([]*Token, error) {
	loaded, err := seed.Load(settings.StateDir)
	if err != nil {
		return nil, err
	}
	tokens, byValue := []*Token{}, map[[2]string]*Token{}
	add := func(server, value, place string) *Token {
		key := [2]string{server, value}
		if byValue[key] == nil {
			byValue[key] = &Token{value, server, place, []string{}}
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

	incidents, err := store.List(settings.Database(), store.Filter{Outcome: incident.Decoy})
	for _, each := range incidents {
		held := each.Honeytokens
		for _, setting := range planted {
			held = append(held, setting.Value)
		}
		for _, value := range held {
			place := "the server's environment, or an earlier configuration"
			if taker, isOurs := key.Taker(value); isOurs {
				place = "a trap's answer to " + taker
			}
			token := add(each.Server, value, place)
			token.Incidents = append(token.Incidents, each.ID)
		}
	}
	return tokens, err
}
