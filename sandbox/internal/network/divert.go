package network

import (
	"errors"
	"unsafe"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// A packet socket sees a frame before traffic control does. So one ingress filter
// keeps the host's stack from answering for the guest, and the interface keeps its
// addresses and routes. The filter's handle records all that undoing it takes.
const (
	filterPriority = 0x5244

	handleInOurQueue     = 0x52440001
	handleInAnotherQueue = 0x52440002
)

// trafficControl is a netlink socket, which stays in the namespace where it was made.
type trafficControl struct{ socket *nl.NetlinkSocket }

func openTrafficControl() (*trafficControl, error) {
	socket, err := nl.Subscribe(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	return &trafficControl{socket}, nil
}

func (tc *trafficControl) close() { tc.socket.Close() }

func (tc *trafficControl) request(operation int, about nl.TcMsg, kind string, options ...*nl.RtAttr) error {
	flags := unix.NLM_F_ACK
	if operation == unix.RTM_NEWQDISC || operation == unix.RTM_NEWTFILTER {
		flags |= unix.NLM_F_CREATE | unix.NLM_F_EXCL
	}
	r := nl.NewNetlinkRequest(operation, flags)
	r.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_ROUTE: {Socket: tc.socket}}
	r.AddData(&about)
	r.AddData(nl.NewRtAttr(nl.TCA_KIND, nl.ZeroTerminated(kind)))
	for _, o := range options {
		r.AddData(o)
	}
	_, err := r.Execute(unix.NETLINK_ROUTE, 0)
	return err
}

func (tc *trafficControl) queue(operation, index int) error {
	return tc.request(operation, nl.TcMsg{Ifindex: int32(index), Parent: netlink.HANDLE_INGRESS, Handle: netlink.MakeHandle(0xffff, 0)}, "ingress")
}

func (tc *trafficControl) filter(operation, index int, handle uint32, options ...*nl.RtAttr) error {
	about := nl.TcMsg{Ifindex: int32(index), Handle: handle, Parent: netlink.HANDLE_MIN_INGRESS, Info: netlink.MakeHandle(filterPriority, allProtocols)}
	return tc.request(operation, about, "bpf", options...)
}

// divert puts program, whose results are tc actions, on an interface's way in.
func (tc *trafficControl) divert(index int, program []unix.SockFilter) error {
	handle := uint32(handleInOurQueue)
	err := tc.queue(unix.RTM_NEWQDISC, index)
	if errors.Is(err, unix.EEXIST) {
		// A monitor that was killed may have left it.
		tc.undivert(index, false)
		if err = tc.queue(unix.RTM_NEWQDISC, index); errors.Is(err, unix.EEXIST) {
			handle, err = handleInAnotherQueue, nil
		}
	}
	if err != nil {
		return err
	}
	options := nl.NewRtAttr(nl.TCA_OPTIONS, nil)
	options.AddRtAttr(nl.TCA_BPF_OPS_LEN, nl.Uint16Attr(uint16(len(program))))
	options.AddRtAttr(nl.TCA_BPF_OPS, unsafe.Slice((*byte)(unsafe.Pointer(&program[0])), len(program)*unix.SizeofSockFilter))
	options.AddRtAttr(nl.TCA_BPF_FLAGS, nl.Uint32Attr(nl.TCA_BPF_FLAG_ACT_DIRECT))
	if err = tc.filter(unix.RTM_NEWTFILTER, index, handle, options); err != nil && handle == handleInOurQueue {
		_ = tc.queue(unix.RTM_DELQDISC, index) // The first error says more.
	}
	return err
}

// undivert undoes divert, if it was done and the interface is still there. Removing
// the queue waits for an RCU grace period, which a namespace that is doomed is spared.
func (tc *trafficControl) undivert(index int, doomed bool) {
	if tc.filter(unix.RTM_DELTFILTER, index, handleInOurQueue) != nil {
		_ = tc.filter(unix.RTM_DELTFILTER, index, handleInAnotherQueue)
	} else if !doomed {
		_ = tc.queue(unix.RTM_DELQDISC, index) // An empty one does no harm.
	}
}
