package timeline

import (
	"context"
	"errors"
	"os"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
	"kipper/controller/common/wire"
	"kipper/controller/helper/traffic"
)

// Guard starts the guard of a connection that is about to move, and fails if it must not. It
// closes memory, the decoy's verified pages.
func (g *Gatherer) Guard(ctx context.Context, record incident.Incident, ask *wire.Ask, memory *os.File) (*traffic.Guard, error) {
	if memory == nil {
		return nil, errors.New("the decoy's memory cannot be opened")
	}
	defer memory.Close()
	brief := traffic.Brief{
		Line: ask.Request, HTTP2: record.IsHTTP2(), Secrets: secretsOf(ask), Browsers: g.settings.Admission.Browsers == config.Decoy,
	}
	return traffic.StartGuard(ctx, g.helper, brief, memory, g.settings.Deadlines.Stage.Duration)
}

// secretsOf is nil without TLS, and empty if the worker could give none.
func secretsOf(ask *wire.Ask) *wire.TrafficSecrets {
	if ask.Tls && ask.Secrets == nil {
		return &wire.TrafficSecrets{}
	}
	return ask.Secrets
}
