// Package settings is the part of the configuration that the recorder gets. It has no server's secrets.
package settings

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"kipper/controller/common/config"
	"kipper/controller/common/plan"
	"kipper/decoy-images/honey"
)

// NameFiles say how to find an output's host.
var NameFiles = []string{"/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf"}

// Settings travel as JSON.
type Settings struct {
	Node, StateDir, Database string
	Heartbeat                time.Duration
	Evidence                 config.Evidence
	Console, Metrics         config.Listener
	Outputs                  []config.Output
	Seed                     SeedFiles
	TokenKey                 honey.TokenKey
}

// SeedFiles says which of them the controller found at its start.
type SeedFiles struct{ HadFile, HadSpare bool }

// Plan picks them, with the files that they let the recorder have.
func Plan(all *config.Config, seed SeedFiles, key honey.TokenKey) (planned plan.Recorder, err error) {
	planned.Database, planned.Readable = all.Database(), slices.Clone(NameFiles)
	for _, output := range all.Outputs {
		planned.Logs = append(planned.Logs, output.Path)
		planned.Readable = append(planned.Readable, output.CAFile, output.CertFile, output.KeyFile, output.PasswordFile)
		planned.Readable = slices.AppendSeq(planned.Readable, maps.Values(output.HeaderFiles))
	}
	isUnset := func(path string) bool { return path == "" }
	planned.Logs, planned.Readable = slices.DeleteFunc(planned.Logs, isUnset), slices.DeleteFunc(planned.Readable, isUnset)
	planned.Settings, err = json.Marshal(Settings{
		all.NodeName(), all.StateDir, all.Database(), all.Heartbeat.Duration, all.Evidence, all.Console, all.Metrics, all.Outputs, seed, key,
	})
	return planned, err
}
