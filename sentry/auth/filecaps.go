package auth

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// CapabilityAttribute is the extended attribute that holds FileCapabilities.
const CapabilityAttribute = "security.capability"

// The first word of struct vfs_ns_cap_data.
const (
	fileCapsEffective = 1
	fileCapsVersion2  = 2 << 24
	fileCapsVersion3  = 3 << 24 // has the root's id too
)

// FileCapabilities is what a program gains by being executed.
type FileCapabilities struct {
	Permitted, Inheritable CapSet
	Effective              bool

	// Root is the user by whose authority they count. See UserNamespace.obeys.
	Root UID
}

// ParseFileCapabilities decodes the attribute.
func ParseFileCapabilities(value []byte) (*FileCapabilities, error) {
	var w [6]uint32
	for i := range min(len(w), len(value)/4) {
		w[i] = binary.LittleEndian.Uint32(value[4*i:])
	}
	version := w[0] &^ fileCapsEffective
	if (version != fileCapsVersion2 || len(value) != 20) && (version != fileCapsVersion3 || len(value) != 24) {
		return nil, unix.EINVAL
	}
	return &FileCapabilities{
		Permitted:   (CapSet(w[1]) | CapSet(w[3])<<32) & allCapabilities,
		Inheritable: (CapSet(w[2]) | CapSet(w[4])<<32) & allCapabilities,
		Effective:   w[0]&fileCapsEffective != 0, Root: UID(w[5]),
	}, nil
}

// Encode is the inverse of ParseFileCapabilities. It leaves out a Root of 0.
func (f *FileCapabilities) Encode() []byte {
	w := []uint32{fileCapsVersion2, uint32(f.Permitted), uint32(f.Inheritable), uint32(f.Permitted >> 32), uint32(f.Inheritable >> 32)}
	if f.Root != 0 {
		w = append(w, uint32(f.Root))
		w[0] = fileCapsVersion3
	}
	if f.Effective {
		w[0] |= fileCapsEffective
	}
	value, _ := binary.Append(nil, binary.LittleEndian, w) // words always encode
	return value
}

// obeys reports whether user is the root of ns or of a namespace above it.
func (ns *UserNamespace) obeys(user UID) bool {
	return ns.Root() == user || ns != nil && ns.parent.obeys(user)
}

// StoredCapabilities translates the attribute as a task in ns writes it.
func (ns *UserNamespace) StoredCapabilities(value []byte) ([]byte, error) {
	f, err := ParseFileCapabilities(value)
	if err != nil {
		return nil, err
	}
	var mapped bool
	if f.Root, mapped = ns.KernelUID(f.Root); !mapped {
		return nil, unix.EINVAL
	}
	return f.Encode(), nil
}

// ShownCapabilities translates the attribute for a task in ns to read.
func (ns *UserNamespace) ShownCapabilities(value []byte) ([]byte, error) {
	f, err := ParseFileCapabilities(value)
	if err != nil {
		return nil, err
	}
	switch local, mapped := ns.LocalUID(f.Root); {
	case mapped:
		f.Root = local
	case ns.obeys(f.Root):
		f.Root = 0
	default:
		return nil, unix.EOVERFLOW
	}
	return f.Encode(), nil
}
