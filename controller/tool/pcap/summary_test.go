package pcap

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"time"

	"kipper/controller/common/capture"
	"kipper/controller/recorder/anonymize"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// samples is one capture in each format. gopacket, which shares no code with the reader, wrote them.
// They hold a DNS answer, three TCP flows, a VLAN's tag, and a frame of zeros.
func samples() (pcap, pcapng []byte) {
	return must(os.ReadFile("testdata/sample.pcap")), must(os.ReadFile("testdata/sample.pcapng"))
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

// frame is an Ethernet frame with an acknowledgement over IPv4, and zeros for its payload.
func frame(from, to netip.AddrPort, payloadBytes int) []byte {
	data := make([]byte, max(60, 54+payloadBytes))
	ip, tcp := data[14:], data[34:]
	data[12], ip[0], ip[9], tcp[12], tcp[13] = 0x08, 0x45, capture.TCP, 5<<4, capture.ACK
	order.PutUint16(ip[2:], uint16(40+payloadBytes))
	copy(ip[12:], from.Addr().AsSlice())
	copy(ip[16:], to.Addr().AsSlice())
	order.PutUint16(tcp, from.Port())
	order.PutUint16(tcp[2:], to.Port())
	return data
}

// writePlainTCP writes flows from as many clients, anywhere in the address space. Every other packet
// has up to maxPayload bytes of payload, and the rest have none.
func writePlainTCP(path string, maxPayload int) {
	file, chance := must(os.Create(path)), rand.New(rand.NewPCG(1, 2))
	defer file.Close()
	buffered := bufio.NewWriter(file)
	server, sample := netip.MustParseAddrPort("198.18.0.1:80"), must(os.ReadFile("testdata/sample.pcap"))
	must(buffered.Write(sample[:24]))
	clients := make([]netip.AddrPort, benchmarkFlows)
	for i := range clients {
		clients[i] = netip.AddrPortFrom(netip.AddrFrom4([4]byte(order.AppendUint32(nil, chance.Uint32()))), uint16(1024+i))
	}
	for i := range benchmarkPackets {
		client := clients[i/(benchmarkPackets/benchmarkFlows*flowsAtOnce)*flowsAtOnce+chance.IntN(flowsAtOnce)]
		each := frame(client, server, 0)
		if i%2 == 1 {
			each = frame(server, client, chance.IntN(maxPayload+1))
		}
		must(0, binary.Write(buffered, binary.LittleEndian, []uint32{0, uint32(i), uint32(len(each)), uint32(len(each))}))
		must(buffered.Write(each))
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
			times[mode] = append(times[mode], time.Since(began))
			if summary.Packets != benchmarkPackets || len(summary.Flows) != benchmarkFlows {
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

func TestAGzippedCaptureReadsAsThePlainOne(t *testing.T) {
	pcap, pcapng := samples()
	for _, file := range [][]byte{pcap, pcapng} {
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		must(writer.Write(file))
		writer.Close()
		if got := must(Summarize(bytes.NewReader(packed.Bytes()), nil)); !reflect.DeepEqual(got, must(Summarize(bytes.NewReader(file), nil))) {
			t.Errorf("got %v", got)
		}
		if got, err := Summarize(bytes.NewReader(packed.Bytes()[:packed.Len()-20]), nil); !errors.Is(err, ErrDamaged) || got.Packets == 0 {
			t.Errorf("cut short: got %v, %v", got, err)
		}
	}
}

func TestFlowsAreFoundInTunnelsOrCountedAsNotDecoded(t *testing.T) {
	client := netip.MustParseAddrPort("198.18.0.7:4000")
	inner := frame(client, netip.MustParseAddrPort("198.18.0.1:80"), 6)
	wrap := func(protocol byte, header string, content []byte) []byte {
		return slices.Concat([]byte{0x45, 0, 0, 0, 0, 0, 0, 0, 64, protocol}, make([]byte, 10), []byte(header), content)
	}
	const four = "\x00\x00\x00\x00"
	for name, packet := range map[string][]byte{
		"GRE": wrap(gre, "\x00\x00\x08\x00", inner[14:]), "GRE with all options": wrap(gre, "\xb0\x00\x08\x00"+four+four+four, inner[14:]),
		"a bridge": wrap(gre, "\x20\x00\x65\x58"+four, inner), "ERSPAN": wrap(gre, "\x10\x00\x88\xbe"+four+four+four, inner),
		"VXLAN": wrap(capture.UDP, "\x99\x99\x12\xb5"+four+four+four, inner), "two": wrap(ipInIP, "", wrap(gre, "\x00\x00\x08\x00", inner[14:])),
	} {
		var got capture.Packet
		if !decodeInnermost(&got, packet) || got.From() != client || got.PayloadBytes != 6 {
			t.Errorf("%s: got %+v", name, got)
		}
		for size := range packet {
			decodeInnermost(&got, packet[:size])
		}
	}
	unknown := &summarizer{}
	if unknown.take(0, wrap(gre, "\x30\x01\x88\x0b", inner)); unknown.Undecoded != 1 {
		t.Error("PPP in GRE passes for decoded")
	}
}
