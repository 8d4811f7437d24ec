package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"kipper/controller/common/config"
)

const (
	maxRetryAfter  = 10 * time.Minute
	maxAnswerBytes = 4 << 20
)

// caller makes an output's HTTP requests. It reads its files each time, so that a new secret needs no restart.
type caller struct {
	settings config.Output
	readFile func(path string) ([]byte, error)
}

// secret names the file in an error, and never its content.
func (c caller) secret(path string) (string, error) {
	saved, err := c.readFile(path)
	if err == nil {
		saved, err = config.ReadText(bytes.NewReader(saved))
	}
	if err != nil {
		return "", err
	}
	secret := strings.TrimSpace(string(saved))
	if secret == "" || !httpguts.ValidHeaderFieldValue(secret) {
		return "", fmt.Errorf("%s must hold one line of text", path)
	}
	return secret, nil
}

func (c caller) addHeaders(request *http.Request) error {
	for name, value := range c.settings.Headers {
		request.Header.Set(name, value)
	}
	for name, path := range c.settings.HeaderFiles {
		value, err := c.secret(path)
		if err != nil {
			return err
		}
		request.Header.Set(name, value)
	}
	if c.settings.PasswordFile == "" {
		return nil
	}
	password, err := c.secret(c.settings.PasswordFile)
	request.SetBasicAuth(c.settings.Username, password)
	return err
}

// call returns the answer's body, with a refusal too. No error holds the URL, whose path is often the secret.
func (c caller) call(ctx context.Context, method, url, mediaType string, body []byte) ([]byte, error) {
	secured, err := tlsConfig(c.settings, c.readFile)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the url is not valid")
	}
	request.Header.Set("Content-Type", mediaType)
	request.Header.Set("User-Agent", "kipper")
	if err := c.addHeaders(request); err != nil {
		return nil, err
	}
	client := http.Client{
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: secured, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer response.Body.Close()
	// A webhook that has said 200 has the events, even if the rest of its answer breaks off.
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if response.StatusCode/100 != 2 {
		return answer, tooSoon{fmt.Errorf("the server answered %d", response.StatusCode), retryAfter(response.Header, time.Now())}
	}
	return answer, nil
}

// retryAfter reads seconds or a date. A date is measured by the server's own clock, if it shows that.
func retryAfter(header http.Header, now time.Time) time.Duration {
	seconds, _ := strconv.ParseUint(header.Get("Retry-After"), 10, 16)
	wait := time.Duration(seconds) * time.Second
	if then, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
			now = theirs
		}
		wait = then.Sub(now)
	}
	return min(max(wait, 0), maxRetryAfter)
}
