package anonymize

import (
	"bytes"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
)

const ipv4 = `\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}`

var (
	// Escapes are matched so that their digits are not taken for the start of an address.
	candidate = regexp.MustCompile(`\\x[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|\\[abf\\]|%[[:xdigit:]]{2}|` +
		`[[:xdigit:]]*:[[:xdigit:]]*:[[:xdigit:]:.]*|` + ipv4)
	onlyIPv4     = regexp.MustCompile(ipv4)
	forwardedFor = regexp.MustCompile(`(?im)^(?:[\w-]*(?:forwarded|-ip|-addr)[\w-]*|via):[^\r\n]*`)
)

// Text maps every address that is written in a text.
func (m *Mapper) Text(text string) string {
	if m == nil {
		return text
	}
	return m.replace(text, func(_, mapped string) string { return mapped })
}

// Payload maps the addresses in what was sent. Those in headers such as X-Forwarded-For are mapped in
// full. Any other may be in a body that has a length, so it is padded, or crossed out if it would grow.
func (m *Mapper) Payload(data []byte) []byte {
	if m == nil {
		return data
	}
	sameLength := func(original, mapped string) string {
		if len(mapped) > len(original) {
			return strings.Repeat("x", len(original))
		}
		return mapped + strings.Repeat(" ", len(original)-len(mapped))
	}
	var result bytes.Buffer
	done := 0
	for _, header := range forwardedFor.FindAllIndex(data, -1) {
		result.WriteString(m.replace(string(data[done:header[0]]), sameLength))
		result.WriteString(m.Text(string(data[header[0]:header[1]])))
		done = header[1]
	}
	result.WriteString(m.replace(string(data[done:]), sameLength))
	return result.Bytes()
}

func (m *Mapper) replace(text string, fit func(original, mapped string) string) string {
	return candidate.ReplaceAllStringFunc(text, func(found string) string {
		if start, end, address := ipv6In(found); address.IsValid() {
			return found[:start] + fit(found[start:end], m.Address(address).String()) + found[end:]
		}
		return onlyIPv4.ReplaceAllStringFunc(found, func(dotted string) string {
			var octets [4]byte
			for i, part := range strings.Split(dotted, ".") {
				octet, err := strconv.ParseUint(part, 10, 8)
				if err != nil {
					return dotted
				}
				octets[i] = byte(octet)
			}
			return fit(dotted, m.Address(netip.AddrFrom4(octets)).String())
		})
	})
}

// ipv6In allows for a name before the address, and a port or a full stop after it.
func ipv6In(found string) (start, end int, address netip.Addr) {
	if strings.Count(found, ":") < 2 || !strings.ContainsAny(found, "0123456789") {
		return 0, 0, netip.Addr{}
	}
	for _, start := range []int{0, strings.Index(found, ":") + 1} {
		for _, end := range []int{len(found), len(strings.TrimRight(found, ".")), strings.LastIndex(found, ":")} {
			if address, err := netip.ParseAddr(found[start:max(start, end)]); err == nil && address.Is6() {
				return start, end, address
			}
		}
	}
	return 0, 0, netip.Addr{}
}
