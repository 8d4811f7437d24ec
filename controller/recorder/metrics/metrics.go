// Package metrics shows the controller's state to Prometheus. No label comes from a visitor.
package metrics

import (
	"net/http"
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/common/status"
)

// Metrics times hand-offs as they come, and reads all else when it is scraped.
type Metrics struct {
	handoffs *prometheus.HistogramVec
	status   func() (status.Status, error)
}

// New makes the metrics.
func New(ask func() (status.Status, error)) *Metrics {
	return &Metrics{
		status: ask,
		handoffs: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "kipper_handoff_seconds", Help: "From a worker's question to the word that lets its decoy go.",
			Buckets: prometheus.ExponentialBuckets(0.005, 2, 10),
		}, []string{"server"}),
	}
}

// Time counts a hand-off that has succeeded.
func (m *Metrics) Time(moved evidence.Incident) {
	m.handoffs.WithLabelValues(moved.Server).Observe(moved.HandoffMS / 1000)
}

// Handler serves /metrics.
func (m *Metrics) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m.handoffs, m, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4}))
	return routes
}

// Describe declares nothing, as the series depend on the pools and outputs.
func (m *Metrics) Describe(chan<- *prometheus.Desc) {}

// Collect turns the status into series.
func (m *Metrics) Collect(series chan<- prometheus.Metric) {
	var labels prometheus.Labels
	add := func(kind prometheus.ValueType) func(name, help string, value int64) {
		return func(name, help string, value int64) {
			series <- prometheus.MustNewConstMetric(prometheus.NewDesc("kipper_"+name, help, nil, labels), kind, float64(value))
		}
	}
	gauge, counter, oneIf := add(prometheus.GaugeValue), add(prometheus.CounterValue), map[bool]int64{true: 1}

	status, err := m.status()
	if err != nil {
		series <- prometheus.NewInvalidMetric(prometheus.NewInvalidDesc(err), err)
		return
	}
	gauge("armed", "0 while hand-offs are stopped by the verifier's alarm.", oneIf[status.Disarmed == ""])
	gauge("recent_alerts", "Failures of Kipper's own safety in the last day, up to 10.", int64(len(status.Alerts)))
	var problems int64
	for _, each := range status.Problems {
		problems += oneIf[!each.Warning]
	}
	gauge("problems", "Lasting faults, which `kipper status` names with their cures.", problems)
	gauge("workers", "Workers that are ready for a hand-off.", int64(status.Workers))
	gauge("evidence_missing", "Ways of watching that this host lacks.", int64(len(status.Missing)))
	gauge("store_up", "0 while the store cannot be written.", oneIf[status.Store.Error == ""])
	gauge("store_incidents", "Incidents in the store.", status.Store.Incidents)
	gauge("store_bytes", "Size of what the store holds.", status.Store.Bytes)
	counter("deleted_incidents_total", "Incidents deleted for their age or a quota.", status.Store.Deleted)
	counter("lost_records_total", "Records that could not be stored.", status.LostIncidents)
	counter("lost_events_total", "Events that are missing from timelines.", status.Store.LostEvents)
	for _, each := range status.Attempts {
		labels = prometheus.Labels{"server": each.Server, "patch": each.Patch, "outcome": string(each.Outcome), "test": strconv.FormatBool(each.Test)}
		counter("attempts_total", "Requests that met a honey-patch.", each.Count)
	}
	for _, pool := range status.Pools {
		labels = prometheus.Labels{"server": pool.Server}
		gauge("pool_up", "0 while decoys fail to start.", oneIf[pool.Error == ""])
		gauge("decoys_warm", "Decoys that wait for a visitor.", int64(pool.Warm))
		gauge("decoys_in_use", "Decoys that have a visitor.", int64(pool.InUse))
	}
	for _, output := range status.Outputs {
		labels = prometheus.Labels{"output": incident.Inert(output.Name)}
		gauge("output_up", "0 while an output fails.", oneIf[output.Error == ""])
		gauge("output_behind_events", "Stored events that an output has yet to look at.", output.Behind)
		counter("output_sent_events_total", "Events that an output has sent.", output.Sent)
		counter("output_rejected_events_total", "Sent events that the other end will never take.", output.Rejected)
		counter("output_failures_total", "Tries of an output's that failed.", output.Failures)
	}
	labels = prometheus.Labels{"node": status.Node, "mode": status.Mode}
	gauge("info", "Always 1. Its labels name the node and its mode.", 1)
}
