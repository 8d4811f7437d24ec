package anonymize

import (
	"net/netip"
	"strings"
	"testing"
)

// The key and the addresses are the sample that comes with Crypto-PAn's reference code.
func sampleMapper() *Mapper {
	mapper, _ := New("prefix", func() ([]byte, error) {
		return []byte{21, 34, 23, 141, 51, 164, 207, 128, 19, 10, 91, 22, 73, 144, 125, 16,
			216, 152, 143, 131, 121, 121, 101, 39, 98, 87, 76, 45, 42, 132, 34, 2}, nil
	})
	return mapper
}

func TestTheReferenceSample(t *testing.T) {
	mapper := sampleMapper()
	for range 2 {
		for from, want := range map[string]string{
			"128.11.68.132": "135.242.180.132", "129.118.74.4": "134.136.186.123", "130.132.252.244": "133.68.164.234",
			"141.223.7.43": "141.167.8.160", "::ffff:128.11.68.132": "::ffff:135.242.180.132",
		} {
			if got := mapper.Address(netip.MustParseAddr(from)); got.String() != want {
				t.Errorf("%s: got %s, want %s", from, got, want)
			}
		}
	}
}

func TestIPv6KeepsItsPrefixes(t *testing.T) {
	mapper, base := sampleMapper(), netip.MustParseAddr("2001:db8::1")
	for bit := range 128 {
		raw := base.As16()
		raw[bit/8] ^= 0x80 >> (bit % 8)
		mapped, other := mapper.Address(base), mapper.Address(netip.AddrFrom16(raw))
		if mapped == base || !netip.PrefixFrom(mapped, bit).Contains(other) || netip.PrefixFrom(mapped, bit+1).Contains(other) {
			t.Errorf("bit %d: got %s and %s", bit, mapped, other)
		}
	}
}

func TestAddressesInText(t *testing.T) {
	zero, _ := New("zero", nil)
	for text, want := range map[string]string{
		`X-Forwarded-For: 198.18.0.7, 2001:db8::7\r\n`:     `X-Forwarded-For: 0.0.0.0, ::\r\n`,
		`Forwarded: for="[2001:db8::7]:80";by=198.18.0.07`: `Forwarded: for="[::]:80";by=0.0.0.0`,
		`X-Real-IP:2001:db8::7 a:b:198.18.0.7:80.`:         `X-Real-IP::: a:b:0.0.0.0:80.`,
		`\x00198.18.0.7%20198.18.0.7\n2001:db8::7.`:        `\x000.0.0.0%200.0.0.0\n::.`,
		`at 12:30:45 std::add 1.2.3 999.1.1.1`:             `at 12:30:45 std::add 1.2.3 999.1.1.1`,
	} {
		if got := zero.Text(text); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
	const request = "POST / HTTP/1.1\r\nX-Forwarded-For: 128.11.68.132\r\n\r\n\xff128.11.68.132 130.132.252.244"
	want := strings.NewReplacer(": 128.11.68.132", ": 135.242.180.132", "128.11.68.132", "xxxxxxxxxxxxx", "130.132.252.244", "133.68.164.234 ").Replace(request)
	if got := sampleMapper().Payload([]byte(request)); string(got) != want {
		t.Errorf("got %q", got)
	}
}
