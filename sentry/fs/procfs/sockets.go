package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
)

// hiddenPointer is how Linux shows the address of a socket to those who may not know it.
const hiddenPointer = "0000000000000000"

// tableOf returns the file of /proc/net that lists a socket.
func tableOf(s socket.Status) string {
	name := "icmp"
	switch {
	case s.Family == unix.AF_UNIX:
		return "unix"
	case s.Family == unix.AF_NETLINK:
		return "netlink"
	case s.Family == unix.AF_PACKET:
		return "packet"
	case s.Type == unix.SOCK_RAW:
		name = "raw"
	case s.Protocol == unix.IPPROTO_TCP:
		name = "tcp"
	case s.Protocol == unix.IPPROTO_UDP:
		name = "udp"
	}
	if s.Family == unix.AF_INET6 {
		name += "6"
	}
	return name
}

func (v networkView) tables() map[string][]socket.Status {
	tables := map[string][]socket.Status{}
	for _, s := range v.Sockets() {
		tables[tableOf(s)] = append(tables[tableOf(s)], s)
	}
	return tables
}

func (v networkView) ownerOf(s socket.Status) auth.UID {
	return v.reader.Credentials().UserNamespace.ShownUID(s.Owner)
}

func (v networkView) showInternetSockets(table string) {
	width, addresses, more := 127, "local_address rem_address  ", " ref pointer drops"
	if strings.HasSuffix(table, "6") {
		width, addresses = 0, "local_address                         remote_address                       "
	}
	isTCP := strings.HasPrefix(table, "tcp")
	if isTCP {
		more = ""
	}
	if table == "tcp" {
		width = 149
	}
	v.line(width, "  sl  %s st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode%s", addresses, more)
	for slot, s := range v.tables()[table] {
		if s.State == socket.Listening {
			s.Unsent = 0
		}
		const common = "%4d: %s:%04X %s:%04X %02X %08X:%08X 00:00000000 00000000 %5d        0 %d 1 " + hiddenPointer
		args := []any{
			slot, inWords(s.Local.Addr()), s.Local.Port(), inWords(s.Remote.Addr()), s.Remote.Port(), uint8(s.State),
			s.Unsent, s.Unread, v.ownerOf(s), s.Inode,
		}
		if isTCP {
			v.line(width, common+" 0 0 0 0 0", args...)
		} else {
			v.line(width, common+" %d", append(args, s.Drops)...)
		}
	}
}

func (v networkView) showUnixSockets() {
	const accepting, unconnected, connected = 1 << 16, 1, 3
	v.Printf("Num       RefCount Protocol Flags    Type St Inode Path\n")
	for _, s := range v.tables()["unix"] {
		flags, state := 0, unconnected
		switch s.State {
		case socket.Listening:
			flags = accepting
		case socket.Established:
			state = connected
		}
		if s.Name != "" {
			s.Name = " " + strings.ReplaceAll(s.Name, "\x00", "@")
		}
		v.Printf("%s: 00000002 00000000 %08X %04X %02X %5d%s\n", hiddenPointer, flags, int(s.Type), state, s.Inode, s.Name)
	}
}

func (v networkView) showNetlinkSockets() {
	v.Printf("sk               Eth Pid        Groups   Rmem     Wmem     Dump  Locks    Drops    Inode\n")
	for _, s := range v.tables()["netlink"] {
		if s.Port != 0 {
			v.Printf("%s %-3d %-10d %08x %-8d 0        0     2        %-8d %-8d\n", hiddenPointer, s.Protocol, s.Port, s.Groups, s.Unread, s.Drops, s.Inode)
		}
	}
}

func (v networkView) showPacketSockets() {
	v.Printf("sk               RefCnt Type Proto  Iface R Rmem   User   Inode\n")
	for _, s := range v.tables()["packet"] {
		v.Printf("%s 3      %-4d %04x   %-5d %d %-6d %-6d %-6d\n",
			hiddenPointer, int(s.Type), s.Protocol, s.Device, min(s.Protocol, 1), s.Unread, v.ownerOf(s), s.Inode)
	}
}

// A tally counts a table's sockets by what has become of them.
type tally struct{ inUse, orphans, waiting, pages int }

func tallyOf(tables ...[]socket.Status) (t tally) {
	for _, table := range tables {
		for _, s := range table {
			if s.State == socket.TimeWait {
				t.waiting++
				continue
			}
			if t.inUse++; s.Inode == 0 && s.State != socket.Established {
				t.orphans++
			}
			if s.State != socket.Listening {
				t.pages += (s.Unread + s.Unsent + unix.Getpagesize() - 1) / unix.Getpagesize()
			}
		}
	}
	return t
}

func (v networkView) showIPv4Totals() {
	tables := v.tables()
	tcp := tallyOf(tables["tcp"], tables["tcp6"])
	v.Printf("sockets: used %d\n", len(socket.Open[socket.Socket](v.Core())))
	v.Printf("TCP: inuse %d orphan %d tw %d alloc %d mem %d\n", tallyOf(tables["tcp"]).inUse, tcp.orphans, tcp.waiting, tcp.inUse, tcp.pages)
	v.Printf("UDP: inuse %d mem %d\n", len(tables["udp"]), tallyOf(tables["udp"], tables["udp6"]).pages)
	v.Printf("UDPLITE: inuse 0\nRAW: inuse %d\nFRAG: inuse 0 memory 0\n", len(tables["raw"]))
}

func (v networkView) showIPv6Totals() {
	tables := v.tables()
	v.Printf("TCP6: inuse %d\nUDP6: inuse %d\nUDPLITE6: inuse 0\nRAW6: inuse %d\nFRAG6: inuse 0 memory 0\n",
		tallyOf(tables["tcp6"]).inUse, len(tables["udp6"]), len(tables["raw6"]))
}
