// Package gofer is the process that mediates every host path, its wire protocol,
// and the Sentry's client for it. It is not an API.
//
// The gofer distrusts the Sentry. It resolves only beneath its exports, follows
// no symlink, opens nothing but regular files and directories, and hands back
// descriptors of regular files only, and of Unix sockets if HostSockets allows. It
// creates no device.
//
// It keeps no state for the Sentry but watches: a request names its file by path or by a
// descriptor that the gofer once handed out. So there is no handle to leak or
// exhaust, and closing a file needs no message. It keeps a few directories open
// for itself, and checks at each use that they are still where the request says.
package gofer

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A message is a fixed part, then strings that each follow a 32-bit length. Both
// ends are the same binary, so fixed parts travel as they lie in memory. Every
// request gets one reply, and either may carry one descriptor.
const (
	// MaxPath bounds the path of a file within its export.
	MaxPath = 16 << 10

	// maxXattr is Linux's bound on an attribute's value and on a list of names.
	maxXattr = 64 << 10

	maxMessage = maxXattr + MaxPath + 4<<10
)

// FD is a host descriptor.
type FD int32

// NoFD is the absence of a descriptor.
const NoFD FD = -1

// Close closes the descriptor, if there is one.
func (fd FD) Close() {
	if fd != NoFD {
		unix.Close(int(fd))
	}
}

// Identity tells a host file from all others that exist at the same time.
type Identity struct {
	Mount, Dev, Ino uint64
}

// A Ref names the file that a request is about.
type Ref struct {
	// Export is an index into Config.Exports.
	Export int

	// Path is relative to the export, and empty for its root. It has no empty,
	// "." or ".." component.
	Path string

	// ID, unless it is zero, is the file that the Sentry expects at Path. If that
	// is no longer there the request fails with unix.ESTALE.
	ID Identity

	// ByFD says that FD, which this gofer handed out, stands in for the rest.
	ByFD bool
	FD   FD
}

// A Watch is the number under which inotify reports on a directory, or 0.
type Watch int32

// Attr is a host file's attributes. Owners are those of the gofer's user namespace,
// unless the export has an Inventory or a StandIn.
type Attr struct {
	Identity
	Rdev                  uint64
	Size, Blocks          int64
	Atime, Mtime, Ctime   unix.Timespec
	Mode, Nlink, UID, GID uint32

	// Watch is set if this is a directory on which every change since these
	// attributes were read raises an event on Client.Events.
	Watch  Watch
	Traits Traits

	// Adopted says that the request made the file, and then had to change its
	// owner or mode, which raises events.
	Adopted bool
}

// Traits describes the filesystem that a file is on.
type Traits uint32

const (
	// Local is a filesystem that changes only through this host's kernel, so
	// that inotify sees it all.
	Local Traits = 1 << iota

	// Layered is overlayfs. A descriptor opened before a file's first change
	// keeps mapping the old data, and that change can part a file from its
	// other links.
	Layered

	// procfs has regular files that give power over processes.
	procfs
)

// A Node is what the gofer says of one file.
type Node struct {
	Attr
	Target string // of a symlink
}

// An Entry is one name in a directory.
type Entry struct {
	Name string
	Ino  uint64
	Type uint32 // unix.S_IF*

	// Node is nil unless attributes were asked for and could be read.
	Node *Node
}

// A Page is some of a directory's entries, without "." and "..".
type Page struct {
	Entries []Entry

	// Next is where the rest start, or 0 if there are no more.
	Next Cursor

	// Withheld says that hidden names were left out. If one is looked up, the
	// gofer should be asked, so that it can tell the user.
	Withheld bool
}

// A Cursor is a position in a directory. The zero value is its start.
type Cursor int64

// Access is unix.O_RDONLY, unix.O_WRONLY or unix.O_RDWR.
type Access uint32

// NewNode describes a file to create.
type NewNode struct {
	Mode, UID, GID uint32
	Target         string // of a symlink

	// Listen, unless it is 0, asks for a socket's name to have a listener on the host.
	Listen SocketType
}

// ChangeMask says which fields of a Change count.
type ChangeMask uint32

// The attributes that can be changed.
const (
	ChangeMode ChangeMask = 1 << iota
	ChangeUID
	ChangeGID
	ChangeSize
	ChangeAtime
	ChangeMtime
)

// A Change sets some of a file's attributes. A time's Nsec may be unix.UTIME_NOW.
type Change struct {
	Mask           ChangeMask
	Mode, UID, GID uint32
	Size           int64
	Atime, Mtime   unix.Timespec
}

type op uint32

// Client's methods say what each operation does, and which fields it uses.
const (
	opStat op = iota + 1
	opWalk
	opList
	opOpen
	opOpenAt
	opCreate
	opCreateTemp
	opLink
	opRemove
	opRename
	opSetStat
	opStatFS
	opSync
	opSyncFS
	opGetXattr
	opSetXattr
	opListXattrs
	opRemoveXattr
	opReopenReadOnly
	opObserve
	opUnobserve
	opConnect
	opAccept
	opWorkspace
	opEvents
	opRefused
)

// header is the fixed part of a request.
type header struct {
	Op          op
	Export      uint32
	ID, OtherID Identity
	Flags       uint64
	Cursor      Cursor
	Change      Change
}

// A request is about the file at Path, or the one whose descriptor comes with
// it. Link and rename also have another directory, in the same export.
type request struct {
	header
	Path, Name           string
	OtherPath, OtherName string
	Data                 string
}

func (r *request) strings() [5]*string {
	return [...]*string{&r.Path, &r.Name, &r.OtherPath, &r.OtherName, &r.Data}
}

func (r *request) appendTo(b []byte) []byte {
	b = appendFixed(b, &r.header)
	for _, s := range r.strings() {
		b = appendString(b, *s)
	}
	return b
}

func (r *request) parse(b []byte) error {
	d := decoder{rest: b}
	readFixed(&d, &r.header)
	for _, s := range r.strings() {
		*s = d.string()
	}
	if d.short || len(d.rest) != 0 || len(r.Path) > MaxPath || len(r.OtherPath) > MaxPath {
		return unix.EBADMSG
	}
	return nil
}

// status starts every reply. The rest follows only if it is zero.
type status = unix.Errno

// listed precedes an entry's name in the reply to opList.
type listed struct {
	Ino     uint64
	Type    uint32
	HasNode bool

	// Withheld, on a nameless entry, says that a hidden one was left out.
	Withheld bool

	Next Cursor
}

// bytesOf is the memory of *v, which holds no pointer.
func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

func appendFixed[T any](b []byte, v *T) []byte { return append(b, bytesOf(v)...) }

func appendString(b []byte, s string) []byte {
	return append(binary.LittleEndian.AppendUint32(b, uint32(len(s))), s...)
}

func appendNode(b []byte, n *Node) []byte { return appendString(appendFixed(b, &n.Attr), n.Target) }

// A decoder reads a message. Past the end it yields zero values, and says so in short.
type decoder struct {
	rest  []byte
	short bool
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.rest, d.short = nil, true
		return nil
	}
	b := d.rest[:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) more() bool { return len(d.rest) != 0 }

func readFixed[T any](d *decoder, v *T) { copy(bytesOf(v), d.take(int(unsafe.Sizeof(*v)))) }

func (d *decoder) string() string {
	var length uint32
	readFixed(d, &length)
	return string(d.take(int(length)))
}

func (d *decoder) node() (n Node) {
	readFixed(d, &n.Attr)
	n.Target = d.string()
	return n
}

// hello is the fixed part of the gofer's first message, before the text of the
// error that kept it from starting. Without an error it carries the sockets of
// the other lanes, then the descriptors that its fields announce.
type hello struct {
	HasEvents   bool // the inotify instance, or its signal
	Relays      bool // see events.go
	HasDoorbell bool // the mailbox and the listener
	MustPoll    bool // see listenerOutlivesGofer
}

// laneCount is how many requests can be under way at once. Each lane is a socket
// and a thread of the gofer. The last has the doorbell, if there is one.
const laneCount = 3
