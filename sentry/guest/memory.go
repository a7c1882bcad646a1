// Package guest has the types through which the Sentry reads and writes guest
// memory and prints syscall arguments. It is not an API.
//
// Guest memory can change at any moment: load a value once, then check the copy.
package guest

import (
	"bytes"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// Addr is a guest virtual address.
type Addr = platform.Addr

// Memory is a guest address space. A short copy comes with unix.EFAULT.
type Memory interface {
	CopyIn(addr Addr, dst []byte) (int, error)
	CopyOut(addr Addr, src []byte) (int, error)
}

// Ptr is a guest pointer to a T. T has no Go pointers and the layout of the
// x86-64 ABI, with its padding spelled out as blank fields.
type Ptr[T any] Addr

func (p Ptr[T]) String() string { return Addr(p).String() }

// Addr is where p points.
func (p Ptr[T]) Addr() Addr { return Addr(p) }

// Index returns a pointer to the i'th T from p.
func (p Ptr[T]) Index(i int) Ptr[T] {
	var v T
	return p + Ptr[T](uintptr(i)*unsafe.Sizeof(v))
}

// Load reads the T.
func (p Ptr[T]) Load(m Memory) (T, error) {
	var v T
	_, err := m.CopyIn(Addr(p), Bytes(&v))
	return v, err
}

// Store writes the T.
func (p Ptr[T]) Store(m Memory, v T) error {
	_, err := m.CopyOut(Addr(p), Bytes(&v))
	return err
}

// StoreIfSet is Store for a pointer that may be null.
func (p Ptr[T]) StoreIfSet(m Memory, v T) error {
	if p == 0 {
		return nil
	}
	return p.Store(m, v)
}

// LoadExtensible reads size bytes of a structure that has grown since its first version,
// of firstSize bytes. It accepts a later kernel's longer one if the rest is zero.
func (p Ptr[T]) LoadExtensible(m Memory, size, firstSize uint64) (v T, err error) {
	switch {
	case size < firstSize:
		return v, unix.EINVAL
	case size > platform.PageSize:
		return v, unix.E2BIG
	}
	raw := make([]byte, size)
	if _, err := m.CopyIn(Addr(p), raw); err != nil {
		return v, err
	}
	if rest := raw[copy(Bytes(&v), raw):]; len(rest) > 0 && slices.Max(rest) != 0 {
		return v, unix.E2BIG
	}
	return v, nil
}

// LoadSlice reads n of them. The caller has bounded n.
func (p Ptr[T]) LoadSlice(m Memory, n int) ([]T, error) {
	s := make([]T, n)
	_, err := m.CopyIn(Addr(p), SliceBytes(s))
	return s, err
}

// StoreSlice writes all of s.
func (p Ptr[T]) StoreSlice(m Memory, s []T) error {
	_, err := m.CopyOut(Addr(p), SliceBytes(s))
	return err
}

// Bytes is the memory of *v, for a T as Ptr describes it.
func Bytes[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}

// SliceBytes is the memory of s, for a T as Ptr describes it.
func SliceBytes[T any](s []T) []byte {
	var v T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), uintptr(len(s))*unsafe.Sizeof(v))
}

// String is a guest pointer to text that ends in a zero byte.
type String Addr

// Load reads the text. If there is no zero among the first limit bytes, it
// returns those bytes and unix.ENAMETOOLONG.
func (s String) Load(m Memory, limit int) (string, error) {
	var text []byte
	for chunk := 256; len(text) < limit; chunk = min(4*chunk, 64<<10) {
		start := len(text)
		text = append(text, make([]byte, min(chunk, limit-start))...)
		n, err := m.CopyIn(Addr(s)+Addr(start), text[start:])
		if end := bytes.IndexByte(text[start:start+n], 0); end >= 0 {
			return string(text[:start+end]), nil
		}
		if err != nil {
			return "", err
		}
	}
	return string(text), unix.ENAMETOOLONG
}

// Path is a guest pointer to a path name.
type Path String

// Load reads the path, which may be empty.
func (p Path) Load(m Memory) (string, error) { return String(p).Load(m, unix.PathMax) }
