package marks

import "testing"

func TestSenders(t *testing.T) {
	for sender, headers := range map[Sender][]string{
		Browser: {"Cookie", "AUTHORIZATION", "Origin", "Referer", "Accept-Language", "Sec-Fetch-Mode", "Upgrade-Insecure-Requests"},
		Proxy:   {"Forwarded", "Via", "CDN-Loop", "X-Forwarded-For", "x-forwarded-proto", "X-Real-IP", "True-Client-IP"},
		Anyone:  {"", "Host", "User-Agent", "Accept", "Accept-Encoding", "Range", "Proxy", "Cookies", "X-Zip", "Viable"},
	} {
		for _, header := range headers {
			if got := Of(header); got != sender {
				t.Errorf("%q is from %q, not %q", header, got, sender)
			}
		}
	}
}
