// Package inventory is the list of an unpacked image's files, with the attributes that
// the host's copies must not or cannot have. It is not an API.
//
// An inventory is mapped and searched in place, so opening one takes the same time for
// any size of image. docs/images.md has the format.
package inventory

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"sort"
	"strings"

	"golang.org/x/sys/unix"
)

// MaxPath bounds a file's path, so that Linux can spell it for an open file.
const MaxPath = unix.PathMax - 2

const (
	magic     = "inventory 1\n"
	word      = 4
	fixedSize = 6 * word // of an entry, before its path
)

var order = binary.LittleEndian

// ErrDamaged is the error for a file that is not a whole inventory.
var ErrDamaged = errors.New("the inventory of its files is damaged")

// An Entry is a file as the guest is to see it.
type Entry struct {
	// Path has no leading slash, and is empty for the root.
	Path string

	Mode, UID, GID uint32
	Major, Minor   uint32 // of a device

	// Disguises says that a regular file in this folder has another mode on the host.
	Disguises bool

	Xattrs map[string]string
}

// HostMode is the mode of the host's copy of a file. It gives no privilege, its owner can
// read and remove it, and a device or a FIFO is an empty regular file.
func HostMode(mode uint32) uint32 {
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return unix.S_IFDIR | 0o700
	case unix.S_IFLNK:
		return mode
	case unix.S_IFREG:
		return unix.S_IFREG | mode&0o777 | 0o400
	}
	return unix.S_IFREG | 0o400
}

// Encode sorts entries, and returns their inventory.
func Encode(entries []Entry) ([]byte, error) {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	b := order.AppendUint32([]byte(magic), uint32(len(entries)))
	table := len(b)
	b = append(b, make([]byte, word*(len(entries)+1))...)
	for i, e := range entries {
		order.PutUint32(b[table+word*i:], uint32(len(b)))
		b = e.appendTo(b)
	}
	if len(b) > math.MaxUint32 {
		return nil, errors.New("there are too many files for an inventory")
	}
	order.PutUint32(b[table+word*len(entries):], uint32(len(b)))
	return b, nil
}

func (e *Entry) appendTo(b []byte) []byte {
	var flags uint32
	if e.Disguises {
		flags = 1
	}
	for _, number := range [...]uint32{e.Mode, e.UID, e.GID, e.Major, e.Minor, flags} {
		b = order.AppendUint32(b, number)
	}
	b = appendText(b, e.Path)
	for _, name := range slices.Sorted(maps.Keys(e.Xattrs)) {
		b = appendText(appendText(b, name), e.Xattrs[name])
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(order.AppendUint32(b, uint32(len(text))), text...)
}

// cutText returns nothing at all if b is too short.
func cutText(b []byte) (text, rest []byte) {
	if len(b) < word || int(order.Uint32(b)) > len(b)-word {
		return nil, nil
	}
	end := word + int(order.Uint32(b))
	return b[word:end], b[end:]
}

// An Inventory can be searched by many goroutines.
type Inventory struct {
	data  []byte
	table []byte // where each entry starts, and where the last ends
}

// Open maps an inventory, and keeps no descriptor.
func Open(path string) (*Inventory, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() == 0 {
		return nil, ErrDamaged
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return nil, &os.PathError{Op: "map", Path: path, Err: err}
	}
	v, err := parse(data)
	if err != nil {
		_ = unix.Munmap(data)
	}
	return v, err
}

func parse(data []byte) (*Inventory, error) {
	rest, ok := bytes.CutPrefix(data, []byte(magic))
	if !ok || len(rest) < word {
		return nil, ErrDamaged
	}
	size := word * (int(order.Uint32(rest)) + 1)
	if rest = rest[word:]; size > len(rest) || int(order.Uint32(rest[size-word:])) != len(data) {
		return nil, ErrDamaged
	}
	return &Inventory{data, rest[:size]}, nil
}

// Close unmaps the inventory.
func (v *Inventory) Close() error {
	data := v.data
	*v = Inventory{}
	return unix.Munmap(data)
}

// record returns the parts of the i'th entry, or nothing if that is damaged.
func (v *Inventory) record(i int) (fixed, path, xattrs []byte) {
	start, end := int(order.Uint32(v.table[word*i:])), int(order.Uint32(v.table[word*(i+1):]))
	if start+fixedSize > end || end > len(v.data) {
		return nil, nil, nil
	}
	path, xattrs = cutText(v.data[start+fixedSize : end])
	return v.data[start : start+fixedSize], path, xattrs
}

// Find returns the entry of a path that leads through no symlink.
func (v *Inventory) Find(path string) (e Entry, found bool) {
	wanted := []byte(path)
	i, found := sort.Find(len(v.table)/word-1, func(i int) int {
		_, path, _ := v.record(i)
		return bytes.Compare(wanted, path)
	})
	if !found {
		return e, false
	}
	fixed, _, rest := v.record(i)
	if fixed == nil {
		return e, false
	}
	field := func(n int) uint32 { return order.Uint32(fixed[word*n:]) }
	e = Entry{Path: path, Mode: field(0), UID: field(1), GID: field(2), Major: field(3), Minor: field(4), Disguises: field(5)&1 != 0}
	if len(rest) != 0 {
		e.Xattrs = map[string]string{}
	}
	for len(rest) != 0 {
		var name, value []byte
		name, rest = cutText(rest)
		value, rest = cutText(rest)
		e.Xattrs[string(name)] = string(value)
	}
	return e, true
}
