package honey

import (
	"crypto/md5"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"strings"
	"time"
)

// nginxCacheHeader is ngx_http_file_cache_header_t, version 5, on x86-64.
type nginxCacheHeader struct {
	Version, ValidUntil, UpdatingSeconds, ErrorSeconds, LastModified, Date int64
	KeyCRC                                                                 uint32
	ValidMilliseconds, HeaderStart, BodyStart                              uint16
	_                                                                      [278]byte // ETag and Vary
}

// Scanners read 600 to 623 bytes back from the body and expect the KEY line among them. This much
// key and headers keeps the line in that reach and the reach inside the file.
const cacheHeadersBytes = 480

// NginxCacheEntry makes the file in which nginx would have cached body under key.
func (h Host) NginxCacheEntry(directory, levels, key string, body []byte) File {
	random := h.Seed.stream("cache " + key)
	date := h.Now.Add(-time.Duration(60+random.IntN(1800)) * time.Second)
	keyLine := "\nKEY: " + key + "\n"
	headers := fmt.Sprintf("HTTP/1.1 200 OK\r\nDate: %s\r\nContent-Type: text/html\r\nContent-Length: %d\r\n"+
		"Connection: close\r\nServer: gunicorn\r\nAccept-Ranges: bytes\r\nX-Pad: ", date.UTC().Format(http.TimeFormat), len(body))
	// nginx hides this header and Server from clients, as it would a real back end's.
	headers += random.text(lower+digits, max(8, cacheHeadersBytes-len(keyLine)-len(headers)-4)) + "\r\n\r\n"

	header := nginxCacheHeader{
		Version: 5, ValidUntil: h.Now.AddDate(5, 0, 0).Unix(), LastModified: -1, Date: date.Unix(),
		KeyCRC: crc32.ChecksumIEEE([]byte(key)),
	}
	header.HeaderStart = uint16(binary.Size(header) + len(keyLine))
	header.BodyStart = header.HeaderStart + uint16(len(headers))
	content, _ := binary.Append(nil, binary.LittleEndian, header)

	digest := md5.Sum([]byte(key))
	name := hex.EncodeToString(digest[:])
	path, end := directory, len(name)
	for level := range strings.FieldsFuncSeq(levels, func(r rune) bool { return r == ':' }) {
		width := int(level[0] - '0')
		path, end = filepath.Join(path, name[end-width:end]), end-width
	}
	return File{
		Path: filepath.Join(path, name), Mode: 0o600, Owner: h.Server, Modified: date,
		Content: string(content) + keyLine + headers + string(body),
	}
}
