// Package ledger is what a workspace keeps on disk: the records of a guest's changes
// to one folder, and the Tree that they add up to. It is not an API.
//
// The gofer appends the records, and the commands that review and apply a workspace
// read them. docs/workspaces.md has the format.
package ledger

import (
	"encoding/binary"
	"strconv"

	"golang.org/x/sys/unix"
)

// The names in a workspace's folder that the gofer uses.
const (
	FileName = "ledger"
	DataName = "data" // a folder, with the contents of each regular file under ID.DataName
	LockName = "lock"
)

// An ID is a file, whatever names it has. 0 is none.
type ID uint64

// Root is the folder that the workspace covers.
const Root ID = 1

// DataName is the name of a regular file's contents.
func (id ID) DataName() string { return strconv.FormatUint(uint64(id), 10) }

// Mode is a file's type and permissions, as in st_mode. 0 is no file.
type Mode uint32

// Type returns the unix.S_IF* bits.
func (m Mode) Type() Mode { return m & unix.S_IFMT }

// IsDir reports whether m is a directory's.
func (m Mode) IsDir() bool { return m.Type() == unix.S_IFDIR }

// IsRegular reports whether m is a regular file's.
func (m Mode) IsRegular() bool { return m.Type() == unix.S_IFREG }

// IsSymlink reports whether m is a symlink's.
func (m Mode) IsSymlink() bool { return m.Type() == unix.S_IFLNK }

// Attr is a file's attributes as the guest sees them. They are only numbers in the
// ledger: no host file has them. Once a file has contents in the workspace, those
// have its size and its Mtime.
type Attr struct {
	Mode     Mode
	UID, GID uint32
	Rdev     uint64

	// Ino is the number that the file had on the host, or 0.
	Ino uint64

	Atime, Mtime, Ctime unix.Timespec
}

// Op is what a Record does.
type Op uint8

// The numbers are part of the format.
const (
	Add      Op = iota + 1 // Node, with Attr and Target, gets the name At, or none if At.Dir is 0
	Link                   // Node gets the name At too
	Remove                 // the name At goes
	Rename                 // At replaces To
	Exchange               // At and To change places
	SetAttr                // Node gets Attr
	Copied                 // Node's contents are now in the workspace
	Cover                  // the host's file at the path At.Name was Base
)

// A Place is a name in a directory.
type Place struct {
	Dir  ID
	Name string
}

// A Record is one change, which happens whole or not at all.
type Record struct {
	Op     Op
	Node   ID
	At, To Place

	// Time is when the names changed. It is zero if the guest sees no change.
	Time unix.Timespec

	Attr   Attr
	Target string
	OnHost bool // see Node

	// Base, in an Add, is the host's file that Node takes the place of.
	Base Base
}

// Append encodes r.
func (r *Record) Append(b []byte) []byte {
	c := codec{bytes: b}
	r.code(&c)
	return c.bytes
}

// Parse decodes what Append made.
func (r *Record) Parse(b []byte) error {
	c := codec{bytes: b, reading: true}
	if r.code(&c); c.bad || len(c.bytes) != 0 {
		return unix.EBADMSG
	}
	return nil
}

// code is the order of the fields.
func (r *Record) code(c *codec) {
	number(c, &r.Op)
	number(c, &r.Node)
	for _, p := range [...]*Place{&r.At, &r.To} {
		number(c, &p.Dir)
		c.text(&p.Name)
	}
	c.time(&r.Time)

	number(c, &r.Attr.Mode)
	number(c, &r.Attr.UID)
	number(c, &r.Attr.GID)
	number(c, &r.Attr.Rdev)
	number(c, &r.Attr.Ino)
	c.time(&r.Attr.Atime)
	c.time(&r.Attr.Mtime)
	c.time(&r.Attr.Ctime)
	c.text(&r.Target)
	var onHost uint8
	if r.OnHost {
		onHost = 1
	}
	number(c, &onHost)
	r.OnHost = onHost != 0

	number(c, &r.Base.Mode)
	number(c, &r.Base.Size)
	number(c, &r.Base.Ino)
	c.time(&r.Base.Mtime)
	c.time(&r.Base.Ctime)
	c.text(&r.Base.Content)
}

// A codec appends fields to bytes, or takes them from its front.
type codec struct {
	bytes        []byte
	reading, bad bool
}

func number[T ~uint8 | ~uint32 | ~uint64 | ~int64](c *codec, v *T) {
	if !c.reading {
		c.bytes = binary.AppendUvarint(c.bytes, uint64(*v))
		return
	}
	value, n := binary.Uvarint(c.bytes)
	if *v = T(value); n <= 0 || uint64(*v) != value {
		c.bytes, c.bad = nil, true
		return
	}
	c.bytes = c.bytes[n:]
}

func (c *codec) time(t *unix.Timespec) {
	number(c, &t.Sec)
	number(c, &t.Nsec)
}

func (c *codec) text(s *string) {
	length := uint64(len(*s))
	switch number(c, &length); {
	case !c.reading:
		c.bytes = append(c.bytes, *s...)
	case length > uint64(len(c.bytes)):
		c.bytes, c.bad = nil, true
	default:
		*s, c.bytes = string(c.bytes[:length]), c.bytes[length:]
	}
}
