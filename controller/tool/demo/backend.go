package demo

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/fcgi"
	"os"
	"time"
)

const maxEchoBytes = 16 << 20

// backend is production's application. It logs each request, which shows whether a decoy has
// reached it.
type backend struct{ scratch *Scratch }

func (b backend) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	if log, err := os.OpenFile(b.scratch.Path("logs/backend.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		fmt.Fprintln(log, request.Method, request.URL)
		log.Close()
	}
	body, _ := io.ReadAll(io.LimitReader(request.Body, maxEchoBytes))
	if request.URL.Query().Has("slow") {
		time.Sleep(time.Second)
	}
	response.Header().Set("Content-Type", "text/html")
	if request.URL.Path == "/cached/page" {
		// nginx stores this header in its cache file, and hides it from clients.
		response.Header().Set("X-Pad", b.scratch.Secret)
		response.Header().Set("Accept-Ranges", "bytes")
		page, _ := os.ReadFile(b.scratch.Path("www/index.html"))
		_, _ = response.Write(page)
		return
	}
	fmt.Fprintf(response, "production back end: %s\n%s", request.URL.Path, body)
}

// startBackends serves the application over HTTP and FastCGI until the listeners are closed.
func (s *Scratch) startBackends() (listeners []net.Listener, err error) {
	for _, port := range []*uint16{&s.BackendPort, &s.FCGIPort} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return listeners, err
		}
		listeners, *port = append(listeners, listener), listener.Addr().(*net.TCPAddr).AddrPort().Port()
	}
	go http.Serve(listeners[0], backend{s})
	go fcgi.Serve(listeners[1], backend{s})
	return listeners, nil
}
