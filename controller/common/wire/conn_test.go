package wire

import (
	"net/netip"
	"testing"

	"google.golang.org/protobuf/proto"
)

var loopback = []byte{2, 0, 0x1f, 0x90, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0}

func TestAddress(t *testing.T) {
	mapped := append([]byte{10, 0, 0, 80, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, 0, 1}, 0, 0, 0, 0)
	for want, raw := range map[string][]byte{"127.0.0.1:8080": loopback, "[::ffff:198.18.0.1]:80": mapped} {
		if got := Address(raw); got != netip.MustParseAddrPort(want) {
			t.Errorf("got %v, want %s", got, want)
		}
		if got := Address(raw[:len(raw)-1]); got.IsValid() {
			t.Errorf("a short address gave %v", got)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, kind := range []isRequest_Kind{
		&Request_Ask{&Ask{Worker: &Hello{Address: 1}, Patch: "CVE-2017-7529", Peer: loopback}},
		&Request_Parked{&Parked{Keep: []uint64{1, 2}, WordAddress: 1}},
		&Request_Released{&Released{Files: []*Released_File{{Path: []byte("/tmp/a")}}}},
	} {
		data, _ := proto.Marshal(&Request{Kind: kind})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		request, err := Decode(data)
		if err != nil {
			return
		}
		Address(request.GetAsk().GetPeer())
		encoded, _ := proto.Marshal(request)
		if again, err := Decode(encoded); err != nil || !proto.Equal(request, again) {
			t.Errorf("the request changed when sent on: %v", err)
		}
	})
}
