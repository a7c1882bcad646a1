package link

import (
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/buffer"
	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/header"
	"gvisor.dev/gvisor/pkg/tcpip/stack"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// An Ethernet is a host interface, reached through a packet socket. The host
// cuts TCP's packets into segments and sums them, if they ever meet a wire.
type Ethernet struct {
	device
	socket     platform.HostFD
	maxOffload int
	moderator  moderator
	backlog    backlog

	// summed says that the host vouches for the packet that is being delivered.
	summed atomic.Bool

	// These belong to the goroutine that receives.
	offload offloadHeader
	head    [headSize]byte
	body    *buffer.View
}

// offloadHeader is struct virtio_net_hdr, which precedes each frame.
type offloadHeader struct {
	flags, segmentation       uint8
	headerLength, segmentSize uint16
	sumStart, sumOffset       uint16
}

const (
	offloadSize = int(unsafe.Sizeof(offloadHeader{}))

	// headSize holds any usual headers. They get a buffer of their own, since the
	// library copies a shared buffer whole to look at a header in it.
	headSize = 128

	flushEvery = 16 // frames

	// maxPieces is how many buffers one frame is sent from.
	maxPieces = 16
)

// NewEthernet takes over a non-blocking packet socket that has PACKET_VNET_HDR set.
func NewEthernet(socket platform.HostFD, address [6]byte, mtu, offload int) *Ethernet {
	e := &Ethernet{socket: socket, maxOffload: min(offload, maxOffload)}
	e.init(address, mtu)
	e.moderator.start = time.Now()
	return e
}

// Capabilities implements stack.LinkEndpoint. The library asks as it takes each
// packet, and checks the sums of those for which the host does not vouch.
func (e *Ethernet) Capabilities() stack.LinkEndpointCapabilities {
	if e.summed.Load() {
		return stack.CapabilityResolutionRequired | stack.CapabilityRXChecksumOffload
	}
	return stack.CapabilityResolutionRequired
}

// GSOMaxSize implements stack.GSOEndpoint.
func (e *Ethernet) GSOMaxSize() uint32 { return uint32(e.maxOffload) }

// MaxHeaderLength implements stack.LinkEndpoint.
func (*Ethernet) MaxHeaderLength() uint16 { return header.EthernetMinimumSize }

// ARPHardwareType implements stack.LinkEndpoint.
func (*Ethernet) ARPHardwareType() header.ARPHardwareType { return header.ARPHardwareEther }

// AddHeader implements stack.LinkEndpoint.
func (e *Ethernet) AddHeader(pkt *stack.PacketBuffer) {
	header.Ethernet(pkt.LinkHeader().Push(header.EthernetMinimumSize)).Encode(&header.EthernetFields{
		SrcAddr: e.address, DstAddr: pkt.EgressRoute.RemoteLinkAddress, Type: pkt.NetworkProtocolNumber,
	})
}

// ParseHeader implements stack.LinkEndpoint.
func (*Ethernet) ParseHeader(pkt *stack.PacketBuffer) bool {
	_, ok := pkt.LinkHeader().Consume(header.EthernetMinimumSize)
	return ok
}

// WritePackets implements stack.LinkEndpoint.
func (e *Ethernet) WritePackets(packets stack.PacketBufferList) (int, tcpip.Error) {
	for sent, pkt := range packets.AsSlice() {
		if e.moderator.note(pkt.Size()); e.backlog.add(pkt) {
			continue
		}
		switch e.send(pkt) {
		case 0:
		case unix.EMSGSIZE:
			return sent, &tcpip.ErrMessageTooLong{}
		case unix.ENETDOWN, unix.ENXIO:
			return sent, &tcpip.ErrNetworkUnreachable{}
		default: // A full queue drops a packet, as it does on Linux.
		}
	}
	return packets.Len(), nil
}

func (e *Ethernet) send(pkt *stack.PacketBuffer) unix.Errno {
	offload := offloadFor(pkt)
	var array [maxPieces]unix.Iovec
	pieces := append(array[:0], unix.Iovec{Base: &offload.flags, Len: uint64(offloadSize)})
	views, skip := pkt.AsViewList()
	for view := views.Front(); view != nil; view = view.Next() {
		data := view.AsSlice()
		if len(data) <= skip {
			skip -= len(data)
			continue
		}
		if len(pieces) == maxPieces {
			whole := pkt.ToView()
			defer whole.Release()
			pieces = append(pieces[:1], piece(whole.AsSlice()))
			break
		}
		pieces, skip = append(pieces, piece(data[skip:])), 0
	}
	_, errno := transfer(unix.SYS_SENDMSG, e.socket, pieces, 0)
	return errno
}

func offloadFor(pkt *stack.PacketBuffer) offloadHeader {
	gso := &pkt.GSOOptions
	if !gso.NeedsCsum {
		return offloadHeader{}
	}
	o := offloadHeader{
		flags: unix.VIRTIO_NET_HDR_F_NEEDS_CSUM, headerLength: uint16(pkt.HeaderSize()),
		sumStart: uint16(header.EthernetMinimumSize + len(pkt.NetworkHeader().Slice())), sumOffset: gso.CsumOffset,
	}
	if pkt.Data().Size() > int(gso.MSS) {
		o.segmentation, o.segmentSize = unix.VIRTIO_NET_HDR_GSO_TCPV4, gso.MSS
		if gso.Type == stack.GSOTCPv6 {
			o.segmentation = unix.VIRTIO_NET_HDR_GSO_TCPV6
		}
	}
	return o
}

func piece(b []byte) unix.Iovec { return unix.Iovec{Base: &b[0], Len: uint64(len(b))} }

// transfer makes a sendmsg or recvmsg, which never waits.
func transfer(call uintptr, socket platform.HostFD, pieces []unix.Iovec, flags uintptr) (int, unix.Errno) {
	message := unix.Msghdr{Iov: &pieces[0], Iovlen: uint64(len(pieces))}
	n, _, errno := unix.RawSyscall(call, uintptr(socket), uintptr(unsafe.Pointer(&message)), flags|unix.MSG_DONTWAIT)
	return int(n), errno
}

// Start begins to deliver the frames that arrive.
func (e *Ethernet) Start() error {
	input, err := watchInput(e.socket)
	if err != nil {
		return fmt.Errorf("watch a packet socket: %w", err)
	}
	// Nothing closes it, so this never returns.
	go input.Read(func(uintptr) bool { //nolint:errcheck
		// A flood of frames must not keep the backlog waiting.
		for frames := 1; ; frames++ {
			if !e.receive() {
				if !e.gather() {
					break
				}
			} else if frames%flushEvery == 0 && e.backlog.open.Load() {
				e.backlog.flush(e.moderator.inBulk(), e.sendOrDrop)
			}
		}
		return false
	})
	return nil
}

// watchInput returns an epoll set that holds a socket. Go's poller would watch the
// socket itself for room to write too, and so wake for every frame that is sent.
func watchInput(socket platform.HostFD) (syscall.RawConn, error) {
	set, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, err
	}
	if _, err = unix.FcntlInt(uintptr(set), unix.F_SETFL, unix.O_RDWR|unix.O_NONBLOCK); err == nil {
		err = unix.EpollCtl(set, unix.EPOLL_CTL_ADD, int(socket), &unix.EpollEvent{Events: unix.EPOLLIN})
	}
	if err != nil {
		unix.Close(set)
		return nil, err
	}
	return os.NewFile(uintptr(set), "packet socket's input").SyscallConn()
}

// receive delivers one frame, and reports whether there may be another.
func (e *Ethernet) receive() bool {
	if e.body == nil {
		e.body = buffer.NewViewSize(buffer.MaxChunkSize)
	}
	pieces := [...]unix.Iovec{{Base: &e.offload.flags, Len: uint64(offloadSize)}, piece(e.head[:]), piece(e.body.AsSlice())}
	size, errno := transfer(unix.SYS_RECVMSG, e.socket, pieces[:], unix.MSG_TRUNC)
	if size -= offloadSize; errno != 0 || size < header.EthernetMinimumSize || size > headSize+buffer.MaxChunkSize {
		return errno != unix.EAGAIN
	}

	e.moderator.note(size)
	frame := buffer.MakeWithData(e.head[:min(size, headSize)])
	if size > headSize {
		body := buffer.MakeWithView(e.takeBody(size - headSize))
		frame.Merge(&body)
	}
	pkt := stack.NewPacketBuffer(stack.PacketBufferOptions{Payload: frame})
	e.ParseHeader(pkt)
	ethernet := header.Ethernet(e.head[:])
	if to := ethernet.DestinationAddress(); to == header.EthernetBroadcastAddress {
		pkt.PktType = tcpip.PacketBroadcast
	} else if header.IsMulticastEthernetAddress(to) {
		pkt.PktType = tcpip.PacketMulticast
	}
	e.summed.Store(e.offload.flags&(unix.VIRTIO_NET_HDR_F_NEEDS_CSUM|unix.VIRTIO_NET_HDR_F_DATA_VALID) != 0)
	e.deliver(ethernet.Type(), pkt)
	pkt.DecRef()
	return true
}

// takeBody returns what was received beyond the head. It copies a small body,
// because a socket's limits count the bytes that it holds, and not their buffers.
func (e *Ethernet) takeBody(size int) *buffer.View {
	if size <= buffer.MaxChunkSize/4 {
		return buffer.NewViewWithData(e.body.AsSlice()[:size])
	}
	body := e.body
	e.body = nil
	body.CapLength(size)
	return body
}
