package fakenet

import (
	"bufio"
	"bytes"
	"html"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kipper/decoy-images/honey"
)

const (
	maxMissingPageBytes = 256 << 10
	emptyPage           = "<!DOCTYPE html>\n<html><head><title></title></head><body></body></html>\n"
)

// answer is what a back end's stand-in says. Close it.
type answer struct {
	status int
	header http.Header
	body   io.Reader
	// file may be nil.
	file *os.File
}

func (a answer) close() { a.file.Close() }

func plainAnswer(page []byte) answer {
	return answer{http.StatusOK, http.Header{"Content-Type": {"text/html"}, "Content-Length": {strconv.Itoa(len(page))}}, bytes.NewReader(page), nil}
}

// answerFor gives a crawled URL its page. Any other gets the admin's page, or the site's for a missing one.
func (s service) answerFor(host, uri string) answer {
	path, _, _ := strings.Cut(uri, "?")
	folder := s.folderOf(strings.ToLower(host))
	for _, key := range []string{uri, path} {
		if page, found := s.open(folder, key); found {
			return page
		}
	}
	if s.HasPage {
		return plainAnswer(s.Page)
	}
	missing, found := s.open(folder, honey.MissingURI)
	if !found {
		return plainAnswer([]byte(emptyPage))
	}
	body, _ := io.ReadAll(io.LimitReader(missing.body, maxMissingPageBytes))
	quoted := html.EscapeString(strings.TrimPrefix(path, "/"))
	// The limit on copies keeps a long path from making a large page.
	body = bytes.Replace(body, []byte(honey.MissingURI[1:]), []byte(quoted[:min(len(quoted), 4096)]), 16)
	missing.header.Set("Content-Length", strconv.Itoa(len(body)))
	missing.body = bytes.NewReader(body)
	return missing
}

func (s service) folderOf(host string) string {
	withoutPort, _, _ := net.SplitHostPort(host)
	for _, name := range []string{host, withoutPort} {
		var facts unix.Stat_t
		if unix.Fstatat(int(s.pages.Fd()), honey.PageName(name), &facts, 0) == nil {
			return honey.PageName(name)
		}
	}
	return honey.PageName(honey.AnyHost)
}

func (s service) open(folder, uri string) (_ answer, found bool) {
	descriptor, err := unix.Openat(int(s.pages.Fd()), folder+"/"+honey.PageName(uri), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return answer{}, false
	}
	file := os.NewFile(uintptr(descriptor), "page")
	body := bufio.NewReader(file)
	fields, err := textproto.NewReader(body).ReadMIMEHeader()
	code, _, _ := strings.Cut(fields.Get("Status"), " ")
	status, statusErr := strconv.Atoi(code)
	read, seekErr := file.Seek(0, io.SeekCurrent)
	info, statErr := file.Stat()
	if err != nil || statusErr != nil || seekErr != nil || statErr != nil {
		file.Close()
		return answer{}, false
	}
	fields.Del("Status")
	fields.Set("Content-Length", strconv.FormatInt(info.Size()-read+int64(body.Buffered()), 10))
	return answer{status, http.Header(fields), body, file}, true
}
