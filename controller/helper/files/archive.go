package files

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kipper/controller/common/filetree"
	"kipper/controller/common/ipc"
	"kipper/controller/common/rootfs"
)

const maxArchived = 1024

// archive is the plain files and folders that a visitor has left, for their next visit.
type archive struct {
	writer         *tar.Writer
	digest         hash.Hash
	uid            int
	room           int64
	entries, files int
	// off is set if files are not remembered.
	off bool
	err error
}

func newArchive(output io.Writer, maxBytes int64) *archive {
	digest := sha256.New()
	return &archive{writer: tar.NewWriter(io.MultiWriter(output, digest)), digest: digest, uid: os.Getuid(), room: maxBytes, off: maxBytes == 0}
}

func (a *archive) add(path string, info fs.FileInfo) {
	if a.off || a.err != nil || a.entries == maxArchived || int(info.Sys().(*syscall.Stat_t).Uid) != a.uid {
		return
	}
	header := &tar.Header{Name: path[1:], Mode: int64(info.Mode().Perm()), Typeflag: tar.TypeDir}
	var content []byte
	if !info.IsDir() {
		// A sparse file counts by its length.
		if !info.Mode().IsRegular() || info.Size() > a.room {
			return
		}
		var err error
		if content, err = os.ReadFile(path); err != nil {
			return
		}
		header.Typeflag, header.Size, header.ModTime = tar.TypeReg, int64(len(content)), info.ModTime().Truncate(time.Second)
		a.room, a.files = a.room-header.Size, a.files+1
	}
	a.entries++
	if a.err = a.writer.WriteHeader(header); a.err == nil {
		_, a.err = a.writer.Write(content)
	}
}

// differsFrom ends the archive, and compares it with the one that the decoy was given, if any.
func (a *archive) differsFrom(earlier *os.File) (bool, error) {
	if err := cmp.Or(a.err, a.writer.Close()); err != nil || a.off {
		return false, err
	}
	if earlier == nil {
		return a.files > 0, nil
	}
	digest := sha256.New()
	_, err := io.Copy(digest, io.NewSectionReader(earlier, 0, math.MaxInt64))
	return !bytes.Equal(digest.Sum(nil), a.digest.Sum(nil)), err
}

// unpack writes an archive into a decoy. What the server's user cannot write there is passed over,
// as are the files that the server has mapped.
func unpack(call ipc.Call, mapped []string) (ipc.None, error) {
	unix.Umask(0)
	user := rootfs.Owner{UID: os.Getuid(), GID: os.Getgid()}
	for entries := tar.NewReader(io.NewSectionReader(call.Files[0], 0, math.MaxInt64)); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return ipc.None{}, nil
		} else if err != nil {
			return ipc.None{}, err
		}
		path, mode := filepath.Join("/", header.Name), header.FileInfo().Mode()
		if header.Typeflag == tar.TypeDir {
			_ = os.Mkdir(path, mode.Perm()|0o700)
		} else if !slices.Contains(mapped, path) {
			_ = filetree.Write(filetree.File{Path: path, Mode: mode, Owner: user, Modified: header.ModTime, Content: entries}, user)
		}
	}
}
