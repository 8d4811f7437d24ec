// Package image reads and writes the framing of CRIU's image files: magic numbers, then protobuf
// messages that each follow their length. go-criu supplies the message types; its reader is not
// used because it trusts those lengths.
package image

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/checkpoint-restore/go-criu/v8/magic"
	"google.golang.org/protobuf/proto"
)

// Limits of one image file, pages aside.
const (
	MaxBytes   = 4 << 20
	maxEntries = 1 << 17
)

var magics = magic.LoadMagic().ByName

func header(kind string) []byte {
	var bytes []byte
	if kind != "INVENTORY" {
		bytes = binary.LittleEndian.AppendUint32(bytes, uint32(magics["IMG_COMMON"]))
	}
	return binary.LittleEndian.AppendUint32(bytes, uint32(magics[kind]))
}

// Split returns the entries of an image of the given kind, such as "CORE".
func Split(kind string, data []byte) ([][]byte, error) {
	want := header(kind)
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("the image is over %d bytes", MaxBytes)
	}
	if len(data) < len(want) || string(data[:len(want)]) != string(want) {
		return nil, fmt.Errorf("not a %s image", kind)
	}
	var entries [][]byte
	for data = data[len(want):]; len(data) > 0; {
		if len(data) < 4 || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-4) {
			return nil, errors.New("the image is cut short")
		}
		if len(entries) == maxEntries {
			return nil, fmt.Errorf("the image has over %d entries", maxEntries)
		}
		end := 4 + int(binary.LittleEndian.Uint32(data))
		entries = append(entries, data[4:end])
		data = data[end:]
	}
	return entries, nil
}

// Decode parses entries of one type. Fields that the type lacks are dropped, never passed on.
func Decode[T any, Message interface {
	*T
	proto.Message
}](entries [][]byte) ([]Message, error) {
	messages := make([]Message, len(entries))
	for i, entry := range entries {
		messages[i] = new(T)
		if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(entry, messages[i]); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i, err)
		}
	}
	return messages, nil
}

// Encode makes an image of the given kind.
func Encode(kind string, messages ...proto.Message) ([]byte, error) {
	data := header(kind)
	for _, message := range messages {
		start := len(data)
		var err error
		if data, err = (proto.MarshalOptions{}).MarshalAppend(append(data, 0, 0, 0, 0), message); err != nil {
			return nil, err
		}
		binary.LittleEndian.PutUint32(data[start:], uint32(len(data)-start-4))
	}
	return data, nil
}
