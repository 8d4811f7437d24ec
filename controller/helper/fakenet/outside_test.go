package fakenet

import (
	"io"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"kipper/controller/common/linux"
	"kipper/controller/common/listing"
	"kipper/controller/task/network"
)

func TestEveryNameResolvesToAnUnroutedAddress(t *testing.T) {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName("Files.Example."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	query, _ := (&dnsmessage.Message{Header: dnsmessage.Header{ID: 7}, Questions: []dnsmessage.Question{question}}).Pack()
	name, packed, err := answerQuery(query)
	var reply dnsmessage.Message
	if err != nil || reply.Unpack(packed) != nil || name != "Files.Example." || reply.ID != 7 || len(reply.Answers) != 1 {
		t.Fatalf("got %q, %v, %v", name, reply, err)
	}
	address := netip.AddrFrom4(reply.Answers[0].Body.(*dnsmessage.AResource).A)
	if !netip.MustParsePrefix("198.18.0.0/15").Contains(address) || address != addressFor("files.example.") {
		t.Errorf("got %s", address)
	}
	for size := range len(query) {
		if _, _, err := answerQuery(query[:size]); err == nil {
			t.Errorf("a query cut to %d bytes was answered", size)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// One transaction is a connect, an HTTP request, its answer and a close, over a real gateway.
func BenchmarkFakeNetwork(b *testing.B) {
	const clients = 8
	holder := exec.Command("sleep", "600")
	holder.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET}
	if err := holder.Start(); err != nil {
		b.Fatal("this needs root: ", err)
	}
	defer holder.Wait()
	defer holder.Process.Kill()
	decoy := must(linux.OpenProcess(holder.Process.Pid))
	fake := must(network.Attach(decoy, []netip.Prefix{netip.MustParsePrefix("198.19.0.2/24")}))
	defer fake.Close()
	listener := must(fake.Listen(netip.MustParseAddrPort("0.0.0.0:80")))
	go serveAll(b.Context(), []listing.StandIn{{Protocol: listing.OutsideHTTP}}, []*os.File{listener}, nil, io.Discard)

	for _, spread := range []struct {
		name      string
		addresses int
	}{{"1", 1}, {"256", 256}, {"65536", 65536}} {
		b.Run("addresses="+spread.name, func(b *testing.B) {
			var running sync.WaitGroup
			for first := range clients {
				running.Go(func() {
					if err := linux.OnThread(func() error {
						err := linux.Enter(must(decoy.Namespaces("net"))...)
						for turn := first; err == nil && turn < b.N; turn += clients {
							n := turn % spread.addresses
							err = transact([4]byte{198, 18, byte(n >> 8), byte(n)})
						}
						return err
					}); err != nil {
						b.Error(err)
					}
				})
			}
			running.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "transactions/s")
		})
	}
}

// transact makes plain blocking calls. Go's poller would hand each wait to another thread, and the
// client would then cost more than what is measured.
func transact(address [4]byte) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	conn := os.NewFile(uintptr(socket), "client")
	defer conn.Close()
	if err := unix.Connect(socket, &unix.SockaddrInet4{Addr: address, Port: 80}); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "GET /x HTTP/1.1\r\n\r\n"); err != nil {
		return err
	}
	if answer, err := io.ReadAll(conn); err != nil || len(answer) == 0 {
		return io.ErrUnexpectedEOF
	}
	return nil
}
