package syscalls

import (
	"time"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func socketReceiveCalls() []entry {
	return []entry{
		call6(unix.SYS_RECVFROM, recvfrom),
		call3(unix.SYS_RECVMSG, recvmsg).partial("the error queue has only ICMP errors, and none for TCP"),
		call5(unix.SYS_RECVMMSG, recvmmsg).partial("as recvmsg"),
	}
}

// Where the fields that recvmsg rewrites lie in struct msghdr.
const (
	nameLengthOffset    = 8
	messageResultOffset = 40
)

func recvfrom(t *kernel.Task, fd vfs.FD, data returnedData, size uint64, flags socket.MessageFlags, from returnedAddress, length guest.Ptr[int32]) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	m, err := s.receive(t, oneIovec(guest.Addr(data), size), flags)
	socket.ReleaseFiles(m.Files)
	if err == nil && from != 0 {
		err = storeSocketAddress(t, m.From, from, length)
	}
	return receivedCount(m, flags), err
}

func receivedCount(m socket.Incoming, flags socket.MessageFlags) int {
	if flags.Has(unix.MSG_TRUNC) {
		return m.Size
	}
	return m.Copied
}

func recvmsg(t *kernel.Task, fd vfs.FD, header returnedMessage, flags socket.MessageFlags) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	return s.receiveMessage(t, guest.Ptr[messageHeader](header), flags)
}

// recvmmsg looks at its timeout only after each message, as Linux does.
func recvmmsg(t *kernel.Task, fd vfs.FD, batch guest.Ptr[batchEntry], count uint32, flags socket.MessageFlags, timeout guest.Ptr[unix.Timespec]) (int, error) {
	var deadline time.Time
	if timeout != 0 {
		limit, err := loadDuration(t, timeout)
		if err != nil {
			return 0, err
		}
		deadline = time.Now().Add(limit)
	}
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	done := 0
	for done < int(min(count, maxIovecs)) {
		var n int
		if n, err = s.receiveMessage(t, guest.Ptr[messageHeader](batch.Index(done)), flags); err == nil {
			err = storeBatchLength(t, batch.Index(done), n)
		}
		if err != nil {
			break
		}
		if done++; timeout != 0 && !time.Now().Before(deadline) {
			break
		}
		if flags.Has(unix.MSG_WAITFORONE) {
			flags |= unix.MSG_DONTWAIT
		}
	}
	if done == 0 {
		return 0, err
	}
	s.postpone(err)
	return done, timeout.StoreIfSet(t, unix.NsecToTimespec(int64(max(time.Until(deadline), 0))))
}

// postpone puts back an error that the socket reported to a call that has a
// count to return instead.
func (s openSocket) postpone(err error) {
	switch err {
	case unix.ECONNRESET, unix.ECONNREFUSED, unix.ETIMEDOUT:
		s.SetError(err.(unix.Errno))
	}
}

func (s openSocket) receiveMessage(t *kernel.Task, ptr guest.Ptr[messageHeader], flags socket.MessageFlags) (int, error) {
	header, pieces, err := loadMessageHeader(t, ptr)
	if err != nil {
		return 0, err
	}
	m, err := s.receive(t, pieces, flags)
	if err != nil {
		socket.ReleaseFiles(m.Files)
		return 0, err
	}
	result, err := storeControl(t, header, m, flags)
	if err != nil {
		return 0, err
	}
	if result.Flags |= m.Flags | flags&unix.MSG_CMSG_CLOEXEC; m.Size > m.Copied && s.KeepsBoundaries() {
		result.Flags |= unix.MSG_TRUNC
	}
	if header.Name != 0 {
		if err := storeSocketAddress(t, m.From, returnedAddress(header.Name), guest.Ptr[int32](ptr+nameLengthOffset)); err != nil {
			return 0, err
		}
	}
	return receivedCount(m, flags), guest.Ptr[messageResult](ptr+messageResultOffset).Store(t, result)
}

// storeControl writes a message's control messages, and gives descriptors to
// its files. Those that do not fit in the buffer or the table are closed.
func storeControl(t *kernel.Task, header messageHeader, m socket.Incoming, flags socket.MessageFlags) (messageResult, error) {
	var w socket.ControlWriter
	if header.Control != 0 {
		w.Capacity = int(min(header.ControlLength, socket.MaxControl))
	}
	for _, c := range m.Control {
		w.Add(c)
	}
	if m.Credentials != nil {
		w.Add(socket.Control{Level: unix.SOL_SOCKET, Type: unix.SCM_CREDENTIALS, Data: socket.Encode(m.Credentials.For(t))})
	}
	var slots *vfs.Slots
	fitting := min(len(m.Files), max(w.Room(), 0)/4)
	for ; fitting > 0; fitting-- {
		var err error
		if slots, err = t.Files().Reserve(fitting); err == nil {
			defer slots.Release()
			w.Add(socket.Control{Level: unix.SOL_SOCKET, Type: unix.SCM_RIGHTS, Data: guest.SliceBytes(slots.FDs())})
			break
		}
	}
	if _, err := t.CopyOut(header.Control, w.Bytes); err != nil {
		socket.ReleaseFiles(m.Files)
		return messageResult{}, err
	}
	if fitting > 0 {
		var closeOnExec vfs.OpenFlags
		if flags.Has(unix.MSG_CMSG_CLOEXEC) {
			closeOnExec = unix.O_CLOEXEC
		}
		slots.Install(closeOnExec, m.Files[:fitting]...)
	}
	socket.ReleaseFiles(m.Files[fitting:])
	result := messageResult{ControlLength: uint64(len(w.Bytes))}
	if w.Truncated || fitting < len(m.Files) {
		result.Flags = unix.MSG_CTRUNC
	}
	return result, nil
}

// receive takes one datagram or some of a stream. Even if it fails, the caller
// releases the result's files.
func (s openSocket) receive(t *kernel.Task, dst iovecs, flags socket.MessageFlags) (socket.Incoming, error) {
	if flags = s.effective(flags); flags.Has(unix.MSG_ERRQUEUE) {
		flags |= unix.MSG_DONTWAIT
	}
	if !s.KeepsBoundaries() {
		return s.receiveStream(t, dst, flags)
	}
	var m socket.Incoming
	buffer := t.Buffer(dst.size())
	_, err := s.await(t, socket.Receiving, flags, func() (_ int, err error) {
		if m, err = s.Receive(buffer, flags); err != nil {
			return 0, err
		}
		return dst.scatter(t, 0, buffer[:m.Copied])
	})
	return m, err
}

// receiveStream gathers bytes until it has as many as MSG_WAITALL or
// SO_RCVLOWAT asks for, the stream ends, or descriptors arrive.
func (s openSocket) receiveStream(t *kernel.Task, dst iovecs, flags socket.MessageFlags) (socket.Incoming, error) {
	size := dst.size()
	// Taking no more than the guest can store loses no data to EFAULT.
	room := dst.each(0, size, func(addr guest.Addr, _, n int) int {
		return int(t.Memory().Accessible(addr, uint64(n), platform.ProtWrite))
	})
	if room == 0 && size > 0 && !flags.Has(unix.MSG_TRUNC) {
		room, flags = 1, flags|unix.MSG_PEEK // fail once there is something to store
	} else if room == 0 {
		room = size
	}
	wanted := min(room, s.Settings().LowWater)
	if flags.Has(unix.MSG_OOB) {
		wanted = 0
	} else if flags.Has(unix.MSG_WAITALL) {
		wanted = room
	}
	buffer := t.Buffer(room)
	var all socket.Incoming
	_, err := s.await(t, socket.Receiving, flags, func() (int, error) {
		for {
			// A peek starts afresh each time, so it must learn of the end in another way.
			ended := false
			if flags.Has(unix.MSG_PEEK) {
				all = socket.Incoming{}
				ended = wanted > len(buffer) || s.Ready(waiter.EventRdHUp)&waiter.EventRdHUp != 0
			}
			m, err := s.Receive(buffer[:min(len(buffer), room-all.Size)], flags)
			if err != nil {
				return 0, err
			}
			if all.Size == 0 {
				all.From, all.Control, all.Credentials, all.Flags = m.From, m.Control, m.Credentials, m.Flags
			}
			all.Files = m.Files
			if _, err := dst.scatter(t, all.Copied, buffer[:m.Copied]); err != nil {
				return 0, err
			}
			all.Copied, all.Size = all.Copied+m.Copied, all.Size+m.Size
			switch {
			case all.Size >= wanted || m.Size == 0 || m.Files != nil || m.Boundary || ended:
				return 0, nil
			case flags.Has(unix.MSG_PEEK):
				return 0, unix.EAGAIN
			}
		}
	})
	if all.Size > 0 {
		s.postpone(err)
		return all, nil
	}
	return all, err
}
