package evidence

import (
	"context"
	"errors"
	"os"

	"kipper/controller/config"
	"kipper/controller/incident"
	"kipper/controller/wire"
	"kipper/controller/witness"
)

// Guard starts the guard of a connection that is about to move, and fails if it must not. It
// closes memory, the decoy's verified pages.
func (g *Gatherer) Guard(ctx context.Context, record incident.Incident, ask *wire.Ask, memory *os.File) (*witness.Guard, error) {
	if memory == nil {
		return nil, errors.New("the decoy's memory cannot be opened")
	}
	defer memory.Close()
	brief := witness.Brief{
		Line: ask.Request, HTTP2: record.IsHTTP2(), Secrets: secretsOf(ask), Browsers: g.settings.Admission.Browsers == config.Decoy,
	}
	return witness.StartGuard(ctx, g.helper, brief, memory, g.settings.Deadlines.Stage.Duration)
}

// secretsOf is nil without TLS, and empty if the worker could give none.
func secretsOf(ask *wire.Ask) *wire.TrafficSecrets {
	if ask.Tls && ask.Secrets == nil {
		return &wire.TrafficSecrets{}
	}
	return ask.Secrets
}
