package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func socketSendCalls() []entry {
	const limits = "MSG_OOB returns EOPNOTSUPP unless the peer is a TCP socket of the same network"
	return []entry{
		call6(unix.SYS_SENDTO, sendto).partial(limits),
		call3(unix.SYS_SENDMSG, sendmsg).partial(limits),
		call4(unix.SYS_SENDMMSG, sendmmsg).partial("as sendmsg"),
	}
}

// maxRights is SCM_MAX_FD.
const maxRights = 253

// messageHeader is struct msghdr.
type messageHeader struct {
	Name       guest.Addr
	NameLength int32
	_          int32
	Pieces     guest.Ptr[iovec]
	PieceCount uint64
	Control    guest.Addr
	messageResult
}

// messageResult is the end of struct msghdr, which recvmsg rewrites.
type messageResult struct {
	ControlLength uint64
	Flags         socket.MessageFlags
	_             int32
}

// batchEntry is struct mmsghdr.
type batchEntry struct {
	Header messageHeader
	Length uint32
	_      int32
}

// storeBatchLength sets msg_len.
func storeBatchLength(t *kernel.Task, e guest.Ptr[batchEntry], n int) error {
	return guest.Ptr[uint32](e+unix.SizeofMsghdr).Store(t, uint32(n))
}

// loadMessageHeader reads and checks a struct msghdr and its pieces.
func loadMessageHeader(t *kernel.Task, ptr guest.Ptr[messageHeader]) (messageHeader, iovecs, error) {
	header, err := ptr.Load(t)
	if err != nil {
		return header, nil, err
	}
	if header.Name == 0 {
		header.NameLength = 0
	}
	switch {
	case header.NameLength < 0:
		return header, nil, unix.EINVAL
	case header.PieceCount > maxIovecs:
		return header, nil, unix.EMSGSIZE
	}
	header.NameLength = min(header.NameLength, socket.MaxAddress)
	pieces, err := loadIovecs(t, header.Pieces, header.PieceCount)
	return header, pieces, err
}

func sendto(t *kernel.Task, fd vfs.FD, data givenData, size uint64, flags socket.MessageFlags, to givenAddress, length int32) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	m := socket.Outgoing{Flags: flags}
	if to != 0 {
		if m.To, err = loadSocketAddress(t, to, length); err != nil {
			return 0, err
		}
	}
	return s.send(t, oneIovec(guest.Addr(data), size), m)
}

func sendmsg(t *kernel.Task, fd vfs.FD, header givenMessage, flags socket.MessageFlags) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	sent, _, err := s.sendMessage(t, guest.Ptr[messageHeader](header), flags)
	return sent, err
}

func sendmmsg(t *kernel.Task, fd vfs.FD, batch guest.Ptr[batchEntry], count uint32, flags socket.MessageFlags) (int, error) {
	s, err := getSocket(t, fd)
	if err != nil {
		return 0, err
	}
	defer s.release()
	done := 0
	for whole := true; whole && done < int(min(count, maxIovecs)); done++ {
		var sent int
		if sent, whole, err = s.sendMessage(t, guest.Ptr[messageHeader](batch.Index(done)), flags); err == nil {
			err = storeBatchLength(t, batch.Index(done), sent)
		}
		if err != nil {
			break
		}
	}
	if done > 0 {
		return done, nil
	}
	return 0, err
}

func (s openSocket) sendMessage(t *kernel.Task, ptr guest.Ptr[messageHeader], flags socket.MessageFlags) (sent int, whole bool, err error) {
	header, pieces, err := loadMessageHeader(t, ptr)
	if err != nil {
		return 0, false, err
	}
	m := socket.Outgoing{Flags: flags}
	defer func() { socket.ReleaseFiles(m.Files) }()
	if m.To, err = loadSocketAddress(t, givenAddress(header.Name), header.NameLength); err != nil {
		return 0, false, err
	}
	if err := s.loadControl(t, header, &m); err != nil {
		return 0, false, err
	}
	sent, err = s.send(t, pieces, m)
	return sent, sent == pieces.size(), err
}

// loadControl decodes a header's control messages into m. Even if it fails, the
// caller releases m.Files.
func (s openSocket) loadControl(t *kernel.Task, header messageHeader, m *socket.Outgoing) error {
	if header.ControlLength >= socket.MaxControl {
		return unix.ENOBUFS
	}
	buffer, err := guest.Ptr[byte](header.Control).LoadSlice(t, int(header.ControlLength))
	if err != nil {
		return err
	}
	messages, err := socket.ParseControl(buffer)
	if err != nil {
		return err
	}
	for _, c := range messages {
		switch {
		case c.Level != unix.SOL_SOCKET:
			m.Control = append(m.Control, c)
		case c.Type != unix.SCM_RIGHTS && c.Type != unix.SCM_CREDENTIALS:
			err = unix.EINVAL
		case s.Kind().Family != unix.AF_UNIX: // Linux ignores both
		case c.Type == unix.SCM_RIGHTS:
			m.Files, err = holdRights(t, m.Files, c.Data)
		default:
			m.Credentials, err = socket.ClaimCredentials(t, c.Data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdRights appends the files that the descriptors in data refer to.
func holdRights(t *kernel.Task, files []*vfs.File, data []byte) ([]*vfs.File, error) {
	fds := make([]vfs.FD, len(data)/4)
	if len(files)+len(fds) > maxRights {
		return files, unix.EINVAL
	}
	copy(guest.SliceBytes(fds), data)
	for _, fd := range fds {
		file, err := t.Files().GetAny(fd)
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, nil
}

// send sends one datagram, or as much of a stream as it can before it must stop.
func (s openSocket) send(t *kernel.Task, src iovecs, m socket.Outgoing) (int, error) {
	m.Flags = s.effective(m.Flags)
	size, sent := src.size(), 0
	if s.KeepsBoundaries() && size > kernel.MaxBuffer {
		return 0, unix.EMSGSIZE
	}
	buffer := t.Buffer(size)
	if !s.KeepsBoundaries() {
		// A full socket wastes what was copied for it, so a stream goes in modest steps.
		buffer = buffer[:min(len(buffer), socketChunk)]
	}
	var unsent []byte
	_, err := s.await(t, socket.Sending, m.Flags, func() (int, error) {
		for {
			if len(unsent) == 0 {
				n, err := src.gather(t, sent, buffer)
				if err != nil {
					return 0, err
				}
				unsent = buffer[:n]
			}
			n, err := s.Send(t, unsent, m)
			if sent, unsent = sent+n, unsent[n:]; err != nil || sent == size {
				return 0, err
			}
			m.Files = nil // they went with the first byte
			if t.Interrupted() {
				return 0, vfs.ErrRestartSys
			}
		}
	})
	if sent > 0 {
		s.postpone(err)
		return sent, nil
	}
	if err == unix.EPIPE && !s.KeepsBoundaries() && !m.Flags.Has(unix.MSG_NOSIGNAL) {
		t.Raise(unix.SIGPIPE)
	}
	return 0, err
}
