package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// keys lists the dotted name of every key and table below a struct.
func keys(table reflect.Type, prefix string) (names []string) {
	for table.Kind() == reflect.Slice {
		table = table.Elem()
	}
	if table.Kind() != reflect.Struct {
		return nil
	}
	for field := range table.Fields() {
		if name := field.Tag.Get("toml"); name != "" {
			names = append(append(names, prefix+name), keys(field.Type, prefix+name+".")...)
		}
	}
	return names
}

// suggest names the key that was likely meant: a near spelling, or the same key in another table.
func suggest(key []string, table reflect.Type) string {
	written := strings.ToLower(strings.Join(key, "."))
	best, bestDistance := "", 4
	for _, name := range keys(table, "") {
		distance := levenshtein.ComputeDistance(written, name)
		if strings.HasSuffix("."+name, "."+key[len(key)-1]) {
			distance = min(distance, 3)
		}
		if distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("\nhint: did you mean %q?", best)
}
