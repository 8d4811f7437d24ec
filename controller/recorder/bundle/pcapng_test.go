package bundle

import (
	"bytes"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"kipper/controller/common/capture"
	"kipper/controller/common/evidence"
	"kipper/controller/common/incident"
	"kipper/controller/recorder/anonymize"
)

var start = time.Unix(1_800_000_000, 123_456_789)

// tshark returns the fields of each packet that the filter shows. It checks every checksum.
func tshark(t *testing.T, frames []frame, filter string, fields ...string) string {
	command := exec.Command("tshark", "-r", "-", "-n", "-Y", filter, "-T", "fields", "-E", "separator=/s",
		"-o", "ip.check_checksum:TRUE", "-o", "tcp.check_checksum:TRUE", "-o", "udp.check_checksum:TRUE")
	for _, field := range fields {
		command.Args = append(command.Args, "-e", field)
	}
	command.Stdin = bytes.NewReader(pcapng(frames))
	output, err := command.Output()
	if err != nil {
		t.Fatalf("tshark: %v", err)
	}
	return strings.Join(strings.Fields(string(output)), " ")
}

func TestTsharkReadsAConversation(t *testing.T) {
	for _, client := range []string{"198.18.0.7", "2001:db8::7"} {
		about := evidence.Incident{Attempt: incident.Attempt{Time: start, SourceIP: client, SourcePort: 4000, DestinationIP: "198.18.0.1", DestPort: 443, TLS: true}, Ended: start}
		frames := conversationFrames(about, []evidence.Piece{
			{Source: evidence.FromClient, Time: start, Data: []byte("GET /odd HTTP/1.1\r\n\r\n")},
			{Source: evidence.FromDecoy, Time: start, Data: []byte("HTTP/1.1 200 OK\r\nContent-Length: 40000\r\n\r\n" + strings.Repeat("\xff", 40000))},
		})
		const filter = "http || tcp.checksum.status != 1 || ip.checksum.status != 1 || tcp.analysis.lost_segment || _ws.malformed"
		got := tshark(t, frames, filter, "frame.interface_name", "frame.time_epoch", "http.request.uri", "http.response.code")
		if !strings.HasPrefix(got, "conversation 1800000000.123456789 /odd conversation 1800000000.123456789") || !strings.HasSuffix(got, " 200") ||
			strings.Count(got, "conversation") != 2 {
			t.Errorf("%s: got %s", client, got)
		}
	}
}

func TestARewrittenPacketIsSoundAndHoldsNoAddress(t *testing.T) {
	mapper, _ := anonymize.New("zero", nil)
	packets := rewriter{mapper, map[[2]netip.AddrPort][]shift{}}
	v4, v6 := netip.MustParseAddr("198.18.0.7"), netip.MustParseAddr("2001:db8::7")
	// The options are a segment size, and Multipath TCP's offer of another address.
	segment := slices.Concat([]byte{1: 7, 3: 7, 12: 8 << 4, 13: capture.SYN, 19: 0}, []byte{2, 4, 5, 0, 30, 8, 0x30, 1}, v4.AsSlice())
	var frames []frame
	for _, original := range [][]byte{
		packet(v4, v4, capture.TCP, segment, nil),
		packet(v6, v6, capture.UDP, []byte{1: 99, 3: 99, 7: 0}, []byte("at 198.18.0.7")),
		packet(v4, v4, capture.ICMP, []byte{0: 8, 7: 0}, v4.AsSlice()),
		packet(v6, v6, capture.ICMPv6, []byte{0: 128, 7: 0}, v6.AsSlice()),
	} {
		for size := range original {
			packets.rewrite(original[:size])
		}
		data := packets.rewrite(original)
		if bytes.Contains(data, v4.AsSlice()) || bytes.Contains(data, v6.AsSlice()) || bytes.Contains(data, []byte("198.18")) {
			t.Errorf("an address is left in %x", data)
		}
		frames = append(frames, frame{start, decoyLink, data})
	}
	got := tshark(t, frames, "!_ws.malformed",
		"tcp.options.mss_val", "tcp.checksum.status", "udp.checksum.status", "icmp.checksum.status", "icmpv6.checksum.status")
	if got != "1280 1 1 1 1" {
		t.Errorf("got %s", got)
	}
}
