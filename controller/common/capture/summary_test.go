package capture

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"kipper/controller/common/anonymize"
)

var start = time.Date(2026, 12, 25, 10, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// frame has gopacket, which shares no code with the decoder, make an Ethernet frame.
func frame(from, to netip.AddrPort, tagged bool, transport ...gopacket.SerializableLayer) []byte {
	protocol := layers.IPProtocolTCP
	switch header := transport[0].(type) {
	case *layers.TCP:
		header.SrcPort, header.DstPort = layers.TCPPort(from.Port()), layers.TCPPort(to.Port())
	case *layers.UDP:
		protocol, header.SrcPort, header.DstPort = layers.IPProtocolUDP, layers.UDPPort(from.Port()), layers.UDPPort(to.Port())
	}
	link := &layers.Ethernet{SrcMAC: make(net.HardwareAddr, 6), DstMAC: make(net.HardwareAddr, 6), EthernetType: layers.EthernetTypeIPv4}
	stack := []gopacket.SerializableLayer{link, &layers.IPv4{Version: 4, Protocol: protocol, SrcIP: from.Addr().AsSlice(), DstIP: to.Addr().AsSlice()}}
	if from.Addr().Is6() {
		link.EthernetType, stack[1] = layers.EthernetTypeIPv6, &layers.IPv6{Version: 6, NextHeader: protocol, SrcIP: from.Addr().AsSlice(), DstIP: to.Addr().AsSlice()}
	}
	if tagged {
		stack = slices.Insert(stack, 1, gopacket.SerializableLayer(&layers.Dot1Q{Type: link.EthernetType}))
		link.EthernetType = layers.EthernetTypeDot1Q
	}
	buffer := gopacket.NewSerializeBuffer()
	must(0, gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true}, append(stack, transport...)...))
	return buffer.Bytes()
}

func facts(at time.Duration, frame []byte) gopacket.CaptureInfo {
	return gopacket.CaptureInfo{Timestamp: start.Add(at), CaptureLength: len(frame), Length: len(frame)}
}

// samples is one capture in each format.
func samples() (pcap, pcapng []byte) {
	at := netip.MustParseAddrPort
	client, server := at("198.18.0.7:4000"), at("198.18.0.1:80")
	answer := layers.DNSResourceRecord{Name: []byte("a\x1b.example"), Type: layers.DNSTypeA, Class: layers.DNSClassIN, TTL: 60, IP: net.IP{198, 18, 0, 1}}
	var old, next bytes.Buffer
	oldWriter, nextWriter := pcapgo.NewWriter(&old), must(pcapgo.NewNgWriter(&next, layers.LinkTypeEthernet))
	must(0, oldWriter.WriteFileHeader(65535, layers.LinkTypeEthernet))
	for i, each := range [][]byte{
		frame(at("198.18.0.53:53"), client, false, &layers.UDP{}, &layers.DNS{QR: true, Answers: []layers.DNSResourceRecord{answer}}),
		frame(server, client, false, &layers.TCP{SYN: true, ACK: true}),
		frame(client, server, true, &layers.TCP{ACK: true}, gopacket.Payload("GET")),
		frame(server, client, false, &layers.TCP{FIN: true}, gopacket.Payload("200 OK")),
		frame(client, server, false, &layers.TCP{SYN: true}),
		make([]byte, 60),
		frame(at("[2001:db8::7]:4000"), at("[2001:db8::1]:22"), false, &layers.TCP{SYN: true}),
		frame(at("[2001:db8::1]:22"), at("[2001:db8::7]:4000"), false, &layers.TCP{RST: true}),
	} {
		info := facts(time.Duration(i)*time.Second/2, each)
		must(0, errors.Join(oldWriter.WritePacket(info, each), nextWriter.WritePacket(info, each), nextWriter.Flush()))
	}
	return old.Bytes(), next.Bytes()
}

func TestFlowsAndAnswersInBothFormats(t *testing.T) {
	const want = `{8 1 [{2026-12-25 10:00:00.5 +0000 UTC 1 198.18.0.7:4000 198.18.0.1:80 3 3 6 closed} ` +
		`{2026-12-25 10:00:02 +0000 UTC 0 198.18.0.7:4000 198.18.0.1:80 1 0 0 open} ` +
		`{2026-12-25 10:00:03 +0000 UTC 0.5 [2001:db8::7]:4000 [2001:db8::1]:22 2 0 0 reset}] ` +
		`[{2026-12-25 10:00:00 +0000 UTC a\x1b.example. A 60 198.18.0.1}] 0}`
	pcap, pcapng := samples()
	for _, file := range [][]byte{pcap, pcapng} {
		if got := fmt.Sprint(must(Summarize(bytes.NewReader(file), nil))); got != want {
			t.Errorf("got %s", got)
		}
		if got, err := Summarize(bytes.NewReader(file[:len(file)-1]), nil); !errors.Is(err, ErrDamaged) || got.Packets != 7 {
			t.Errorf("cut short: got %v, %v", got, err)
		}
		zeroed := must(Summarize(bytes.NewReader(file), must(anonymize.New("zero", nil))))
		if got := fmt.Sprint(zeroed.Flows[0].Client, zeroed.Flows[2].Server, " ", zeroed.Answers[0].Value); got != "0.0.0.0:4000 [::]:22 0.0.0.0" {
			t.Errorf("got %s", got)
		}
	}
	if _, err := Summarize(bytes.NewReader(make([]byte, 99)), nil); err != errNotACapture {
		t.Errorf("got %v", err)
	}
}

func TestNoChangedByteMakesItFail(t *testing.T) {
	pcap, pcapng := samples()
	for _, file := range [][]byte{pcap, pcapng} {
		for at := range file {
			for _, value := range []byte{0, 0x4f, 0xff} {
				changed := bytes.Clone(file)
				changed[at] = value
				if _, err := Summarize(bytes.NewReader(changed), nil); err != nil && err != errNotACapture && !errors.Is(err, ErrDamaged) {
					t.Fatalf("byte %d: %v", at, err)
				}
			}
		}
	}
}

const benchmarkPackets, benchmarkFlows, flowsAtOnce = 500_000, 5000, 250

// writePlainTCP writes flows from as many clients, anywhere in the address space. Every other packet
// has up to maxPayload bytes of payload, and the rest have none.
func writePlainTCP(path string, maxPayload int) {
	file, chance := must(os.Create(path)), rand.New(rand.NewPCG(1, 2))
	defer file.Close()
	buffered := bufio.NewWriter(file)
	writer, server := pcapgo.NewWriter(buffered), netip.MustParseAddrPort("198.18.0.1:80")
	must(0, writer.WriteFileHeader(65535, layers.LinkTypeEthernet))
	clients := make([]netip.AddrPort, benchmarkFlows)
	for i := range clients {
		clients[i] = netip.AddrPortFrom(netip.AddrFrom4([4]byte(order.AppendUint32(nil, chance.Uint32()))), uint16(1024+i))
	}
	for i := range benchmarkPackets {
		client := clients[i/(benchmarkPackets/benchmarkFlows*flowsAtOnce)*flowsAtOnce+chance.IntN(flowsAtOnce)]
		each := frame(client, server, false, &layers.TCP{ACK: true})
		if i%2 == 1 {
			each = frame(server, client, false, &layers.TCP{ACK: true}, make(gopacket.Payload, chance.IntN(maxPayload+1)))
		}
		must(0, writer.WritePacket(facts(time.Duration(i)*time.Microsecond, each), each))
	}
	must(0, buffered.Flush())
}

func BenchmarkSummary(b *testing.B) {
	path, baseline := filepath.Join(b.TempDir(), "tcp.pcap"), filepath.Join(b.TempDir(), "baseline")
	if output, err := exec.Command("g++", "-O2", "-o", baseline, "testdata/baseline.cpp", "-lpcap", "-ltins").CombinedOutput(); err != nil {
		b.Fatalf("this needs libpcap-dev and libtins-dev: %v\n%s", err, output)
	}
	// Without payload, reading the file hides the least of the decoding.
	for _, maxPayload := range []int{1460, 0} {
		b.Run(fmt.Sprint("payload=", maxPayload), func(b *testing.B) {
			writePlainTCP(path, maxPayload)
			compareReaders(b, baseline, path)
		})
	}
}

// Each turn runs every reader once. The ratios are of their medians, and Kipper's time includes its table.
func compareReaders(b *testing.B, baseline, path string) {
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, library := range []string{"libpcap", "libtins"} {
			var packets int
			var took time.Duration
			if _, err := fmt.Sscan(string(must(exec.Command(baseline, library, path).Output())), &packets, &took); err != nil || packets != benchmarkPackets {
				b.Fatalf("%s read %d packets: %v", library, packets, err)
			}
			times[library] = append(times[library], took)
		}
		for _, mode := range []string{"", "zero", "prefix"} {
			runtime.GC()
			began, file := time.Now(), must(os.Open(path))
			summary := must(Summarize(file, must(anonymize.New(mode, func() ([]byte, error) { return anonymize.Key("") }))))
			must(0, errors.Join(summary.Print(io.Discard), file.Close()))
			if times[mode] = append(times[mode], time.Since(began)); summary.Packets != benchmarkPackets || len(summary.Flows) != benchmarkFlows {
				b.Fatalf("read %d packets in %d flows", summary.Packets, len(summary.Flows))
			}
		}
	}
	median := func(name string) float64 {
		return slices.Sorted(slices.Values(times[name]))[len(times[name])/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(1000*median("libpcap"), "libpcap-ms")
	b.ReportMetric(median("libtins")/median("libpcap"), "libtins/libpcap")
	b.ReportMetric(median("")/median("libpcap"), "kipper/libpcap")
	b.ReportMetric(median("zero")/median(""), "zero/kipper")
	b.ReportMetric(median("prefix")/median(""), "prefix/kipper")
}
