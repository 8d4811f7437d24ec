package output

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"kipper/controller/common/config"
	"kipper/controller/common/incident"
)

// With documents of 7,500 bytes, a call stays under 2 MB.
const maxInBulk = 256

//go:embed opensearch-template.json
var indexTemplate []byte

// neverAccepted are the faults of one document. Any other is the cluster's, and is waited out.
var neverAccepted = []string{"mapper_parsing_exception", "document_parsing_exception", "strict_dynamic_mapping_exception"}

// openSearch writes to the bulk API of OpenSearch or Elasticsearch.
type openSearch struct {
	node string
	caller
	// rejected counts the events that were given up.
	rejected *atomic.Int64

	hasTemplate bool
	// settled has the ids that are dealt with, of a batch that is not yet.
	settled map[string]bool
}

// fault is how the server says what is wrong.
type fault struct{ Type, Reason string }

func (f fault) String() string { return f.Type + ": " + f.Reason }

func (o *openSearch) ask(ctx context.Context, method, path, mediaType string, body []byte) ([]byte, error) {
	answer, err := o.call(ctx, method, strings.TrimSuffix(o.settings.URL, "/")+path, mediaType, body)
	var refusal struct{ Error fault }
	if err != nil && json.Unmarshal(answer, &refusal) == nil && refusal.Error.Type != "" {
		err = fmt.Errorf("%w, %s", err, refusal.Error)
	}
	return answer, err
}

func (o *openSearch) putTemplate(ctx context.Context) error {
	template := bytes.ReplaceAll(indexTemplate, []byte(config.DefaultIndex), []byte(o.settings.Index))
	// Patterns of one priority must not overlap, as those of "kipper" and "kipper-lab" would. The longer name wins.
	template = bytes.Replace(template, []byte(`"priority": 200`), fmt.Append(nil, `"priority": `, 200+len(o.settings.Index)-len(config.DefaultIndex)), 1)
	if _, err := o.ask(ctx, http.MethodPut, "/_index_template/"+o.settings.Index, "application/json", template); err != nil {
		return fmt.Errorf("installing the index template, which keep_template would skip: %w", err)
	}
	return nil
}

func (o *openSearch) send(ctx context.Context, next batch) (err error) {
	// A cluster that comes back may be a new one.
	defer func() { o.hasTemplate = err == nil }()
	if !o.hasTemplate && !o.settings.KeepTemplate {
		if err := o.putTemplate(ctx); err != nil {
			return err
		}
	}
	unsettled := slices.DeleteFunc(slices.Clone(next.entries), func(each entry) bool { return o.settled[each.id(o.node)] })
	for part := range slices.Chunk(unsettled, maxInBulk) {
		if err := o.create(ctx, part); err != nil {
			return err
		}
	}
	clear(o.settled)
	return nil
}

// create goes by an event's own time and id, so that a second try meets the first and is refused as a conflict.
func (o *openSearch) create(ctx context.Context, entries []entry) (err error) {
	var lines []byte
	for _, each := range entries {
		index := o.settings.Index + each.Time.UTC().Format("-2006.01")
		lines = fmt.Appendf(lines, `{"create":{"_index":%q,"_id":%q}}`+"\n%s\n", index, each.id(o.node), each.document(o.node))
	}
	answer, err := o.ask(ctx, http.MethodPost, "/_bulk", "application/x-ndjson", lines)
	if err != nil {
		return err
	}
	var results struct {
		Items []struct {
			Create struct {
				Status int
				Error  fault
			}
		}
	}
	if json.Unmarshal(answer, &results) != nil || len(results.Items) != len(entries) {
		return errors.New("the answer is not the bulk API's; url must be the cluster's own address, not a dashboard's")
	}
	for i, item := range results.Items {
		switch result := item.Create; {
		case result.Status/100 == 2 || result.Status == http.StatusConflict:
		case slices.Contains(neverAccepted, result.Error.Type):
			if o.rejected.Add(1)%100 == 1 {
				slog.Warn("OpenSearch rejects an event, which stays in the store", "event", entries[i].Number, "error", incident.Inert(result.Error.String()))
			}
		default:
			err = cmp.Or(err, fmt.Errorf("an event got %d, %s", result.Status, result.Error))
			continue
		}
		o.settled[entries[i].id(o.node)] = true
	}
	return err
}

func (o *openSearch) close() {}
