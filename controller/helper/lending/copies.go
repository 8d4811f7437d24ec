package lending

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"kipper/controller/common/calls"
	"kipper/controller/common/linux"
	"kipper/controller/common/wire"
)

// Each idle connection keeps a process in the decoy.
const maxIdle = 4

// connection leads to one copy of the template. Its route is the addresses that the copy takes it to have.
type connection struct {
	*net.UnixConn
	route   string
	wasIdle bool
}

// copies keeps connections to one decoy open between its requests, and one copy ready for the next.
type copies struct {
	spawner         *os.File
	disabledPatches []string

	mutex sync.Mutex // guards the rest
	idle  []connection
	spare *net.UnixConn
}

func routeOf(loan calls.Loan) string {
	return fmt.Sprint(wire.Address(loan.Client).Addr(), string(loan.Local), loan.TLS)
}

// take returns an idle connection on that route if there is one, and else any spare copy's channel.
func (c *copies) take(route string) (idle, spare *net.UnixConn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	// The server has closed these, or has said more than it was asked.
	c.idle = slices.DeleteFunc(c.idle, func(each connection) bool { return linux.HasInput(each) && each.Close() == nil })
	if at := slices.IndexFunc(c.idle, func(each connection) bool { return each.route == route }); at >= 0 {
		idle = c.idle[at].UnixConn
		c.idle = slices.Delete(c.idle, at, at+1)
		return idle, nil
	}
	spare, c.spare = c.spare, nil
	return nil, spare
}

// connect returns a connection to pass to putBack, or to close.
func (c *copies) connect(loan calls.Loan) (_ connection, err error) {
	route := routeOf(loan)
	conn, spare := c.take(route)
	wasIdle := conn != nil
	if conn == nil && spare != nil {
		conn, _ = c.adopt(spare, loan)
	}
	if conn == nil {
		if spare, err = wire.Spawn(c.spawner); err == nil {
			conn, err = c.adopt(spare, loan)
		}
	}
	return connection{conn, route, wasIdle}, err
}

// adopt has a new copy serve a new connection, and closes its channel.
func (c *copies) adopt(channel *net.UnixConn, loan calls.Loan) (*net.UnixConn, error) {
	defer channel.Close()
	ours, theirs, err := linux.SocketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	const serveConnection = 1
	order := &wire.Go{DisabledPatches: c.disabledPatches, Confined: true, Client: loan.Client, Local: loan.Local, Tls: loan.TLS}
	if err := cmp.Or(linux.Send(channel, []byte{serveConnection}, theirs), wire.Send(channel, order)); err != nil {
		ours.Close()
		return nil, fmt.Errorf("the decoy's server has ended: %w", err)
	}
	return ours, nil
}

func (c *copies) putBack(used connection) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.idle = append(c.idle, used); len(c.idle) > maxIdle {
		c.idle[0].Close()
		c.idle = slices.Delete(c.idle, 0, 1)
	}
}

// prepare makes a spare copy, unless the next request is likely to find a connection.
func (c *copies) prepare() {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.spawner != nil && c.spare == nil && len(c.idle) == 0 {
		// If this fails, the next request says why.
		c.spare, _ = wire.Spawn(c.spawner)
	}
}

// close is called once no connection is in use.
func (c *copies) close() {
	for _, each := range c.idle {
		each.Close()
	}
	if c.spare != nil {
		c.spare.Close()
	}
}
