package broker

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"sync"
	"time"

	"github.com/redoubt-sandbox/redoubt/policy"
)

// StandIns is the network of a guest that has a Fence. Its first 256 addresses are for
// the guest and its gateway, and each of the rest stands for one name.
//
// The guest never learns a name's real addresses. So a connection says which name it is
// for, even if two share an address, and nothing can change between the check and the dial.
func StandIns() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 19, 0, 0}), 16) }

const (
	firstStandIn = 256
	// maxNames bounds the names that exist and were asked for. A stand-in is never reused.
	maxNames = 16384
	// maxLookups bounds the names that are being looked up.
	maxLookups = 64
	// answerLife is how long a name's addresses are used without asking again.
	answerLife = 30 * time.Second
)

// A directory finds the addresses of allowed names, and gives each name a stand-in.
type directory struct {
	fence   *Fence
	lookups chan struct{} // a token for each

	mu      sync.Mutex
	entries map[policy.HostName]*entry
	names   []policy.HostName // in the order of their stand-ins
}

type entry struct {
	standIn   netip.Addr
	addresses []netip.Addr
	found     time.Time
}

func newDirectory(f *Fence) *directory {
	return &directory{fence: f, lookups: make(chan struct{}, maxLookups), entries: map[policy.HostName]*entry{}}
}

var (
	errNotAllowed   = errors.New("the name is not allowed")
	errTooManyNames = errors.New("too many names")
)

// find is the only way to a lookup.
func (d *directory) find(name policy.HostName) (entry, error) {
	if !d.fence.Rules.MayLookUp(name) {
		return entry{}, errNotAllowed
	}
	known, ok := d.known(name)
	if ok && time.Since(known.found) < answerLife {
		return known, nil
	}
	addresses := d.fence.Rules.Pinned(name)
	if addresses == nil {
		var err error
		d.lookups <- struct{}{}
		addresses, err = d.fence.Resolver.lookUp(name)
		if <-d.lookups; err != nil {
			return entry{}, err
		}
	}
	return d.enter(name, addresses)
}

func (d *directory) known(name policy.HostName) (entry, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if e := d.entries[name]; e != nil {
		return *e, true
	}
	return entry{}, false
}

func (d *directory) enter(name policy.HostName, addresses []netip.Addr) (entry, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.entries[name]
	if e == nil {
		if len(d.names) == maxNames {
			return entry{}, errTooManyNames
		}
		standIn := StandIns().Addr().As4()
		binary.BigEndian.PutUint16(standIn[2:], uint16(firstStandIn+len(d.names)))
		e = &entry{standIn: netip.AddrFrom4(standIn)}
		d.entries[name], d.names = e, append(d.names, name)
	}
	e.addresses, e.found = addresses, time.Now()
	return *e, nil
}

// nameAt returns the name for which an address stands, or "".
func (d *directory) nameAt(address netip.Addr) policy.HostName {
	if !StandIns().Contains(address) {
		return ""
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if i := int(binary.BigEndian.Uint16(address.AsSlice()[2:])) - firstStandIn; i >= 0 && i < len(d.names) {
		return d.names[i]
	}
	return ""
}

// lastAddress returns a real address of a name that has a stand-in.
func (d *directory) lastAddress(name policy.HostName) netip.Addr {
	e, _ := d.known(name)
	return e.addresses[0]
}
