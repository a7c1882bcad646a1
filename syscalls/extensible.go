package syscalls

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// loadExtensible reads a structure that has grown since its first version, of
// firstSize bytes. It accepts a later kernel's longer one if the rest is zero.
func loadExtensible[T any](m guest.Memory, p guest.Ptr[T], size, firstSize uint64) (v T, err error) {
	switch {
	case size < firstSize:
		return v, unix.EINVAL
	case size > platform.PageSize:
		return v, unix.E2BIG
	}
	raw, err := guest.Ptr[byte](p).LoadSlice(m, int(size))
	if err != nil {
		return v, err
	}
	if rest := raw[copy(guest.Bytes(&v), raw):]; len(rest) > 0 && slices.Max(rest) != 0 {
		return v, unix.E2BIG
	}
	return v, nil
}
