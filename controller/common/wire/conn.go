// Package wire speaks to libhp. hp-lib/wire.proto describes the conversation.
package wire

//go:generate protoc --plugin=../../../build/tools/protoc-gen-go --proto_path=../../../hp-lib --go_out=. --go_opt=paths=source_relative wire.proto

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"kipper/controller/common/linux"
)

// Size limits of a Hello or an Ask, and of the messages that follow an admission.
const (
	MaxOpeningBytes = 32 << 10
	MaxMessageBytes = 192 << 10
)

// Receive reads one request. The caller closes the datagram's files.
func Receive(conn *net.UnixConn, limit int) (*Request, linux.Datagram, error) {
	datagram, err := linux.Receive(conn, min(limit, linux.AwaitSize(conn)))
	if err != nil {
		return nil, datagram, err
	}
	request, err := Decode(datagram.Data)
	if err != nil {
		linux.CloseAll(datagram.Files...)
		return nil, linux.Datagram{}, err
	}
	return request, datagram, nil
}

// Decode parses one request.
func Decode(data []byte) (*Request, error) {
	request := &Request{}
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, request); err != nil {
		return nil, fmt.Errorf("the worker's message is malformed: %w", err)
	}
	return request, nil
}

// Send writes one reply.
func Send(conn *net.UnixConn, message proto.Message, files ...*os.File) error {
	data, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	return linux.Send(conn, data, files...)
}

// Address reads a struct sockaddr. An IPv4 client of an IPv6 socket stays in its mapped form.
// The result is not valid for any other family.
func Address(raw []byte) netip.AddrPort {
	if len(raw) < unix.SizeofSockaddrInet4 {
		return netip.AddrPort{}
	}
	port := binary.BigEndian.Uint16(raw[2:])
	switch family := binary.NativeEndian.Uint16(raw); {
	case family == unix.AF_INET:
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), port)
	case family == unix.AF_INET6 && len(raw) >= unix.SizeofSockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16([16]byte(raw[8:])), port)
	}
	return netip.AddrPort{}
}

// Acknowledge tells a worker how long it is to wait for a loan's answer.
func Acknowledge(answers *os.File, patience time.Duration) error {
	data, _ := proto.Marshal(&Answer{PatienceMs: uint32(patience.Milliseconds())})
	return linux.Post(answers, data)
}

// Spawn has a decoy's spawner make a copy of the template, and returns that one's channel.
func Spawn(spawner *os.File) (*net.UnixConn, error) {
	channel, theirs, err := linux.SocketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// An intruder may hold the other end, and must not send descriptors here.
	if err = cmp.Or(channel.CloseRead(), linux.Post(spawner, []byte{0}, theirs)); err != nil {
		channel.Close()
		return nil, fmt.Errorf("the decoy starts no more processes: %w", err)
	}
	return channel, nil
}
