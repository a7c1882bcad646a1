package socket

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// MessageOverhead is what a queued message costs a buffer beyond its data, about
// as much as on Linux. It bounds the number of empty messages.
const MessageOverhead = 768

// MessageFlags is a set of unix.MSG_*.
type MessageFlags uint32

// Has reports whether any of bits is set.
func (f MessageFlags) Has(bits MessageFlags) bool { return f&bits != 0 }

func (f MessageFlags) String() string {
	return guest.Names{
		{unix.MSG_OOB, "MSG_OOB"},
		{unix.MSG_PEEK, "MSG_PEEK"},
		{unix.MSG_TRUNC, "MSG_TRUNC"},
		{unix.MSG_DONTWAIT, "MSG_DONTWAIT"},
		{unix.MSG_WAITALL, "MSG_WAITALL"},
		{unix.MSG_ERRQUEUE, "MSG_ERRQUEUE"},
		{unix.MSG_NOSIGNAL, "MSG_NOSIGNAL"},
		{unix.MSG_MORE, "MSG_MORE"},
		{unix.MSG_WAITFORONE, "MSG_WAITFORONE"},
		{unix.MSG_CMSG_CLOEXEC, "MSG_CMSG_CLOEXEC"},
	}.Flags(uint64(f))
}

// Outgoing is what goes with the data of one send.
type Outgoing struct {
	To    Address // empty for the peer
	Flags MessageFlags

	// Control has the messages of levels other than SOL_SOCKET.
	Control []Control

	// Files and Credentials are for Unix sockets, and have been checked. A
	// socket that keeps the files takes references of its own.
	Files       []*vfs.File
	Credentials *Credentials
}

// Incoming is what comes with the data of one receive.
type Incoming struct {
	Copied int
	Size   int // of the whole datagram; in a stream, Copied
	From   Address
	Flags  MessageFlags
	// Boundary ends a receive that would gather more of a stream.
	Boundary bool

	Control []Control
	// Credentials are there if the socket has SO_PASSCRED.
	Credentials *Credentials

	// Files are held for the receiver.
	Files []*vfs.File
}

// ReleaseFiles drops a reference to each file.
func ReleaseFiles(files []*vfs.File) {
	for _, f := range files {
		f.Release()
	}
}

// Control is one control message.
type Control struct {
	Level, Type int32
	Data        []byte
}

// ParseControl splits the control buffer of sendmsg. The results point into it.
func ParseControl(buffer []byte) ([]Control, error) {
	var messages []Control
	for len(buffer) >= unix.SizeofCmsghdr {
		header, _ := Decode[unix.Cmsghdr](buffer)
		if header.Len < unix.SizeofCmsghdr || header.Len > uint64(len(buffer)) {
			return nil, unix.EINVAL
		}
		data := buffer[unix.SizeofCmsghdr:header.Len]
		messages = append(messages, Control{Level: header.Level, Type: header.Type, Data: data})
		buffer = buffer[min(unix.CmsgSpace(len(data)), len(buffer)):]
	}
	return messages, nil
}

// A ControlWriter fills the control buffer of recvmsg.
type ControlWriter struct {
	Capacity  int
	Bytes     []byte
	Truncated bool
}

// Room is how much data the next message can have. It is negative if not even a
// header fits.
func (w *ControlWriter) Room() int { return w.Capacity - len(w.Bytes) - unix.SizeofCmsghdr }

// Add appends as much of a message as fits.
func (w *ControlWriter) Add(m Control) {
	room := w.Room()
	if room < len(m.Data) {
		w.Truncated = true
		if room < 0 {
			return
		}
		m.Data = m.Data[:room]
	}
	end := min(len(w.Bytes)+unix.CmsgSpace(len(m.Data)), w.Capacity)
	header := unix.Cmsghdr{Len: uint64(unix.CmsgLen(len(m.Data))), Level: m.Level, Type: m.Type}
	w.Bytes = append(append(w.Bytes, Encode(header)...), m.Data...)
	w.Bytes = append(w.Bytes, make([]byte, end-len(w.Bytes))...)
}
