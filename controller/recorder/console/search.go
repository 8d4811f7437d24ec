package console

// This file answers the questions about many incidents.

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"kipper/controller/common/evidence"
	"kipper/controller/recorder/store"
)

const (
	pageLength, maxPageLength = 50, 500
	maxSkipped                = 10_000_000
)

// periodHours end with the present hour. "all" has no start.
var periodHours = map[string]int64{"day": 24, "week": 7 * 24, "month": 30 * 24, "all": 0}

type api struct {
	node    string
	records *store.Store
}

// filterOf takes the period only if the request has no time of its own.
func filterOf(request *http.Request, usualPeriod string) (store.Filter, error) {
	value, now := request.FormValue, time.Now()
	filter, err := store.Query{
		Patch: value("patch"), Source: value("source"), Outcome: value("outcome"), Severity: value("severity"),
		Since: value("since"), Until: value("until"), Text: value("text"),
	}.Filter(now)
	if err != nil {
		return filter, badRequest{err}
	}
	hours, known := periodHours[cmp.Or(value("period"), usualPeriod)]
	if !known {
		return filter, badRequest{errors.New("period must be one of: day, week, month, all")}
	}
	if hours > 0 && filter.Since.IsZero() && filter.Until.IsZero() {
		filter.Since = store.Span{First: store.HourOf(now) + 1 - hours}.Start()
	}
	return filter, nil
}

func numberIn(request *http.Request, name string, usual, least, most int) (int, error) {
	number, err := strconv.Atoi(cmp.Or(request.FormValue(name), strconv.Itoa(usual)))
	if err != nil || number < least || number > most {
		return 0, badRequest{fmt.Errorf("%s must be a number from %d to %d", name, least, most)}
	}
	return number, nil
}

// spanOf widens the request's times to whole hours, by which incidents are counted.
func (a api) spanOf(request *http.Request) (span store.Span, err error) {
	filter, err := filterOf(request, "day")
	if err != nil {
		return span, err
	}
	span = store.Span{First: store.HourOf(filter.Since), End: store.HourOf(time.Now()) + 1}
	if !filter.Until.IsZero() {
		span.End = store.HourOf(filter.Until.Add(time.Hour - 1))
	}
	if filter.Since.IsZero() {
		span.First, err = a.records.FirstHour(span.End)
		span.First = min(span.First, span.End-periodHours["day"])
	}
	span.End = max(span.End, span.First+1)
	return span, err
}

func (a api) overview(request *http.Request) (any, error) {
	span, err := a.spanOf(request)
	if err != nil {
		return nil, err
	}
	return a.records.Overview(span)
}

func (a api) sources(request *http.Request) (any, error) {
	span, err := a.spanOf(request)
	if err != nil {
		return nil, err
	}
	skip, err := numberIn(request, "skip", 0, 0, maxSkipped)
	if err != nil {
		return nil, err
	}
	return a.records.Sources(span, skip, pageLength)
}

func (a api) source(request *http.Request) (any, error) {
	source, err := store.ParseSource(request.PathValue("address"))
	if err != nil || !source.IsSingleIP() {
		return nil, badRequest{fmt.Errorf("%q is not one IP address", request.PathValue("address"))}
	}
	return a.records.History(source.Addr().String())
}

// list gives one page, newest first. The page is the newest, or next to the incident that the request names.
func (a api) list(request *http.Request) (any, error) {
	filter, err := filterOf(request, "all")
	if err != nil {
		return nil, err
	}
	if filter.Newest, err = numberIn(request, "limit", pageLength, 1, maxPageLength); err != nil {
		return nil, err
	}
	filter.Before, filter.After = request.FormValue("before"), request.FormValue("after")
	if filter.Before == "" && (filter.After != "" || request.FormValue("from") == "oldest") {
		filter.Newest, filter.Oldest = 0, filter.Newest
	}
	incidents := []evidence.Incident{}
	err = a.records.Each(filter, func(each evidence.Incident) error {
		each.Contacts, each.Honeytokens = nil, nil
		incidents = append(incidents, each)
		return nil
	})
	slices.Reverse(incidents)
	return incidents, err
}
