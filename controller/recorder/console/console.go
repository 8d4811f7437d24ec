// Package console serves the read-only web page. The page itself holds no data: its script asks
// for that with the token, and shows it only as text.
package console

import (
	"bytes"
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"kipper/controller/common/status"
	"kipper/controller/recorder/store"
)

const (
	minTokenBytes = 20
	// With no trusted types, the browser itself refuses to read any string as markup.
	policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

//go:embed page
var files embed.FS

// Token returns the installation's token, making it on first use.
func Token(stateDir string) (string, error) {
	path := filepath.Join(stateDir, "console-token")
	saved, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		token := rand.Text()
		return token, renameio.WriteFile(path, []byte(token+"\n"), 0o600)
	}
	token := strings.TrimSpace(string(saved))
	if err == nil && len(token) < minTokenBytes {
		err = fmt.Errorf("%s holds under %d characters; remove it, and a new token is made", path, minTokenBytes)
	}
	return token, err
}

// Handler serves the page and its data.
func Handler(token, node string, records *store.Store, ask func() (status.Status, error)) http.Handler {
	routes, data := http.NewServeMux(), api{node, records}
	page, _ := fs.Sub(files, "page")
	routes.Handle("GET /", http.FileServerFS(page))
	for pattern, answer := range map[string]func(*http.Request) (any, error){
		"status":                          func(*http.Request) (any, error) { return ask() },
		"overview":                        data.overview,
		"sources":                         data.sources,
		"sources/{address}":               data.source,
		"incidents":                       data.list,
		"incidents/{id}":                  func(request *http.Request) (any, error) { return records.Story(request.PathValue("id")) },
		"incidents/{id}/timeline":         data.timeline,
		"incidents/{id}/messages/{place}": data.message,
		"incidents/{id}/bundle":           data.bundle,
	} {
		routes.Handle("GET /api/"+pattern, behind(token, answer))
	}
	return http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer", "Cache-Control": "no-store",
		} {
			response.Header().Set(name, value)
		}
		routes.ServeHTTP(response, request)
	})
}

type badRequest struct{ error }

// behind takes the token from a header. A cookie would also go to every other port of the host.
func behind(token string, answer func(*http.Request) (any, error)) http.HandlerFunc {
	return func(response http.ResponseWriter, request *http.Request) {
		if subtle.ConstantTimeCompare([]byte(request.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			response.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(response, "this needs the token; `kipper console` prints a link that has it", http.StatusUnauthorized)
			return
		}
		value, err := answer(request)
		if _, bad := errors.AsType[badRequest](err); bad {
			http.Error(response, err.Error(), http.StatusBadRequest)
		} else if errors.Is(err, store.ErrUnknown) {
			http.Error(response, err.Error(), http.StatusNotFound)
		} else if err != nil {
			http.Error(response, err.Error(), http.StatusInternalServerError)
		} else if archive, isArchive := value.(*bytes.Buffer); isArchive {
			response.Header().Set("Content-Type", "application/gzip")
			_, _ = archive.WriteTo(response)
		} else {
			response.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(response).Encode(value)
		}
	}
}
