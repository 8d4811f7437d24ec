// Package listing is what the task that builds a layer tells the helpers. It travels in files that
// the monitor passes on unread.
package listing

import (
	"encoding/gob"
	"io"
	"math"
	"os"
)

// Layer describes the files that a server's layer holds.
type Layer struct {
	Dir string
	// Planted has the files that were made up, or came from the overlay. True marks one that is bait,
	// and not only there to make pages work.
	Planted map[string]bool
	// Content says where each of the other files came from, by its path.
	Content map[string]Answer
}

// Answer is what a visitor got.
type Answer struct {
	URL    string `json:"url,omitempty"`
	Status int    `json:"status,omitempty"`
	Body   string `json:"body,omitempty"`
}

// StandIn is one listener's behaviour.
type StandIn struct {
	Address, Protocol string
	Page              []byte
	// HasPage is false for a back end that the admin has given none.
	HasPage bool
}

// Protocols of stand-ins, beside those of back ends.
const OutsideHTTP, OutsideBanner, DNS = "outside-http", "outside-banner", "dns"

// Write fills an empty file.
func Write(file *os.File, value any) error { return gob.NewEncoder(file).Encode(value) }

// Read does not move the file's offset, which other processes share.
func Read[T any](file *os.File) (value T, err error) {
	err = gob.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)).Decode(&value)
	return value, err
}
