// Package webserver lists the web servers that have an adapter. All that is known of one is in its own folder here.
package webserver

import (
	"fmt"
	"slices"
	"strings"

	"kipper/controller/common/serverconf"
	"kipper/controller/common/webserver/apache"
	"kipper/controller/common/webserver/lighttpd"
	"kipper/controller/common/webserver/nginx"
)

// All are in the order in which messages name them. The first is the demo's default.
var All = []*serverconf.Kind{nginx.Kind, apache.Kind, lighttpd.Kind}

// Named returns the server of that name, or else an empty Kind and an error.
func Named(name string) (*serverconf.Kind, error) {
	if at := slices.Index(Names(), name); at >= 0 {
		return All[at], nil
	}
	return &serverconf.Kind{}, fmt.Errorf("there is no server %q; choose from: %s", name, strings.Join(Names(), ", "))
}

// Names are those of All.
func Names() (names []string) {
	for _, kind := range All {
		names = append(names, kind.Name)
	}
	return names
}

// Choice offers the names in words, as in "a, b or c".
func Choice() string { return strings.Join(Names()[:len(All)-1], ", ") + " or " + All[len(All)-1].Name }
