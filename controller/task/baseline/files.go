package baseline

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
)

const (
	maxMappedFiles = 1024
	maxMappedBytes = 1 << 30
)

// mappedFiles opens the code and locale data that the worker had mapped privately when it sealed.
// Any other such file could hold secrets, and without it no restore works, so it is an error.
// A library that was loaded later is left out: no decoy maps it, and it would have all warm decoys replaced.
func mappedFiles(worker *linux.Process, sealedStarts []uint64) (files calls.MappedFiles, err error) {
	maps, err := os.ReadFile(worker.Path("maps"))
	if err != nil {
		return nil, err
	}
	var totalBytes uint64
	seen := map[string]bool{}
	for line := range strings.Lines(string(maps)) {
		fields := strings.Fields(line)
		slash := strings.IndexByte(line, '/')
		if slash < 0 || len(fields) < 6 || fields[1][3] != 'p' || seen[fields[3]+fields[4]] {
			continue
		}
		var start uint64
		if _, err := fmt.Sscanf(fields[0], "%x-", &start); err != nil || !slices.Contains(sealedStarts, start) {
			continue
		}
		seen[fields[3]+fields[4]] = true
		path := strings.TrimSuffix(strings.TrimSuffix(line[slash:], "\n"), " (deleted)")
		content, err := os.Open(worker.Path("map_files/" + strings.TrimLeft(fields[0], "0")))
		if err != nil {
			// A busy worker has unmapped it since.
			continue
		}
		var info unix.Statx_t
		err = unix.Statx(int(content.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &info)
		if err != nil || info.Mode&unix.S_IFMT != unix.S_IFREG {
			content.Close()
			continue
		}
		if !isCode(content, path) {
			content.Close()
			return nil, fmt.Errorf("the worker maps %s, which is not code and so may not enter a decoy\n"+
				"hint: run the server without the module or setting that maps it", path)
		}
		files = append(files, calls.MappedFile{
			Path:     path,
			Version:  fmt.Sprint(info.Dev_major, info.Dev_minor, info.Ino, info.Size, info.Mtime.Sec, info.Mtime.Nsec),
			DumpName: fmt.Sprintf("file[%x:%x]", info.Mnt_id, info.Ino),
			Size:     info.Size,
			Content:  content,
		})
		if totalBytes += info.Size; len(files) > maxMappedFiles || totalBytes > maxMappedBytes {
			return nil, errors.New("the worker maps over 1,024 files or 1 GiB of them\nhint: load fewer modules")
		}
	}
	return files, nil
}

func isCode(content *os.File, path string) bool {
	var magic [4]byte
	_, err := content.ReadAt(magic[:], 0)
	return err == nil && (string(magic[:]) == "\x7fELF" || strings.HasPrefix(path, "/usr/lib/locale/"))
}
