package bait

// This file lays a repository out as git does on disk, with loose objects. It is made anew for each
// request, as its honeytokens, and so its hashes, differ by source.

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

type hash = [sha1.Size]byte

// objects has their contents, each with its header.
type objects map[hash][]byte

func (o objects) add(kind string, content []byte) hash {
	object := fmt.Appendf(nil, "%s %d\x00%s", kind, len(content), content)
	sum := sha1.Sum(object)
	o[sum] = object
	return sum
}

// blob is one file of the commit.
type blob struct {
	path string
	hash hash
	size int
}

// addTree takes blobs in the order of their paths, which is also git's order within each folder.
func (o objects) addTree(blobs []blob, folder string) hash {
	var tree []byte
	for len(blobs) > 0 {
		name, _, isFolder := strings.Cut(strings.TrimPrefix(blobs[0].path, folder), "/")
		mode, entry, count := "100644", blobs[0].hash, 1
		if isFolder {
			for count < len(blobs) && strings.HasPrefix(blobs[count].path, folder+name+"/") {
				count++
			}
			mode, entry = "40000", o.addTree(blobs[:count], folder+name+"/")
		}
		tree, blobs = fmt.Appendf(tree, "%s %s\x00%s", mode, name, entry[:]), blobs[count:]
	}
	return o.add("tree", tree)
}

// index is of version 2.
func index(blobs []blob, modified uint32) []byte {
	const serversUser = 33
	data, _ := binary.Append([]byte("DIRC"), binary.BigEndian, []uint32{2, uint32(len(blobs))})
	for _, each := range blobs {
		facts := []uint32{modified, 0, modified, 0, 0, 0, 0o100644, serversUser, serversUser, uint32(each.size)}
		entry, _ := binary.Append(nil, binary.BigEndian, facts)
		entry = append(binary.BigEndian.AppendUint16(append(entry, each.hash[:]...), uint16(len(each.path))), each.path...)
		data = slices.Concat(data, entry, make([]byte, 8-len(entry)%8))
	}
	sum := sha1.Sum(data)
	return append(data, sum[:]...)
}

// ErrNoFile means that the site's own answer is the right one.
var ErrNoFile = errors.New("the false repository has no such file")

// GitFile returns the file of that name in the .git folder.
func (f Filler) GitFile(repository map[string]string, name string) ([]byte, error) {
	stored := objects{}
	var blobs []blob
	for _, path := range slices.Sorted(maps.Keys(repository)) {
		text, err := f.Fill(repository[path])
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, blob{path, stored.add("blob", []byte(text)), len(text)})
	}
	when := f.Facts.Committed.Unix()
	author := fmt.Sprintf("%s <%[1]s@%s> %d +0000", f.Facts.User, f.Facts.Domain, when)
	commit := stored.add("commit", fmt.Appendf(nil, "tree %x\nauthor %s\ncommitter %[2]s\n\nRelease\n", stored.addTree(blobs, ""), author))

	switch name {
	case "HEAD":
		return []byte("ref: refs/heads/main\n"), nil
	case "refs/heads/main", "refs/remotes/origin/main", "ORIG_HEAD":
		return fmt.Appendf(nil, "%x\n", commit), nil
	case "packed-refs":
		return fmt.Appendf(nil, "# pack-refs with: peeled fully-peeled sorted \n%x refs/remotes/origin/main\n", commit), nil
	case "logs/HEAD", "logs/refs/heads/main":
		return fmt.Appendf(nil, "%x %x %s\tcommit (initial): Release\n", hash{}, commit, author), nil
	case "index":
		return index(blobs, uint32(when)), nil
	}
	for sum, object := range stored {
		if name == fmt.Sprintf("objects/%x/%x", sum[:1], sum[1:]) {
			var packed bytes.Buffer
			packer := zlib.NewWriter(&packed)
			// Writes to memory cannot fail.
			_, _ = packer.Write(object)
			_ = packer.Close()
			return packed.Bytes(), nil
		}
	}
	return nil, ErrNoFile
}
