package output

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
)

const (
	maxInSlack    = 8
	maxQuoteBytes = 200
	// An alert ends with its cure, which must not be cut off.
	maxAlertBytes = 1000
)

// webhook posts each group of headlines.
type webhook struct {
	node string
	caller
}

func (w *webhook) body(next batch) any {
	if w.settings.Format == config.SlackFormat {
		return map[string]any{"text": w.slackText(next), "unfurl_links": false, "unfurl_media": false}
	}
	var events []json.RawMessage
	for _, each := range next.entries {
		events = append(events, each.document(w.node))
	}
	return map[string]any{"node": w.node, "events": events, "more": next.left}
}

// The first three are all that Slack reads as links or mentions. The others keep a text inside
// its code span, and keep anyone from following an attacker's link by a slip.
var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "```", "` ` ` ", "://", "[:]//")

func quoted(text string) string { return quotedUpTo(maxQuoteBytes, text) }

func quotedUpTo(limit int, text string) string {
	escaped := slackEscapes.Replace(incident.Shorten(cmp.Or(text, "-"), limit))
	// Only a fence of three lets a backtick show as itself.
	if strings.Contains(escaped, "`") {
		return "``` " + escaped + " ```"
	}
	return "`" + escaped + "`"
}

func (w *webhook) slackText(next batch) string {
	shown := next.entries[:min(len(next.entries), maxInSlack)]
	var lines []string
	for _, each := range shown {
		about := each.about
		if about == nil {
			lines = append(lines, fmt.Sprintf("*Kipper on %s: %s* %s", w.node, each.Severity, quotedUpTo(maxAlertBytes, each.Text)))
			continue
		}
		lines = append(lines,
			fmt.Sprintf("*Kipper on %s: %s* %s from %s on %s", w.node, about.Grade(), quoted(about.Patch), quoted(about.SourceIP), quoted(about.Site)),
			fmt.Sprintf("    outcome %s, incident %s", about.Outcome, about.ID), "    request "+quoted(about.Request))
		if about.Reason != "" {
			lines = append(lines, "    reason "+quoted(about.Reason))
		}
		for _, command := range about.Commands {
			lines = append(lines, "    ran "+quoted(command))
		}
	}
	if more := len(next.entries) - len(shown) + next.left; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more; see `kipper incidents list`", more))
	}
	return strings.Join(lines, "\n")
}

func (w *webhook) send(ctx context.Context, next batch) error {
	body, err := json.Marshal(w.body(next))
	if err == nil {
		_, err = w.call(ctx, http.MethodPost, w.settings.URL, "application/json", body)
	}
	return err
}

func (w *webhook) close() {}
