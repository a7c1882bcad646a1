package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

const (
	// maxIovecs is IOV_MAX.
	maxIovecs = 1024
	// maxTransfer is the most that one syscall moves, as on Linux.
	maxTransfer = 0x7ffff000
	// userLimit is where the addresses that a program may name end.
	userLimit = 1<<47 - 4096
)

// An iovec is a piece of guest memory.
type iovec struct {
	Base guest.Addr
	Len  uint64
}

// iovecs is guest memory that is read or written as if its pieces were one
// buffer. No piece is empty, and together they hold at most maxTransfer bytes.
type iovecs []iovec

// clipped checks that the piece lies among user addresses, and shortens it to limit.
func (v iovec) clipped(limit int) (iovec, error) {
	if v.Len > userLimit || uint64(v.Base) > userLimit-v.Len {
		return iovec{}, unix.EFAULT
	}
	return iovec{v.Base, min(v.Len, uint64(limit))}, nil
}

// oneIovec describes a plain buffer. It is small enough to inline, so the
// result stays on the caller's stack.
func oneIovec(addr guest.Addr, length uint64) iovecs {
	return iovecs{{addr, min(length, maxTransfer)}}[:min(length, 1)]
}

// loadIovecs reads and checks a guest's array of count pieces.
func loadIovecs(m guest.Memory, array guest.Ptr[iovec], count uint64) (iovecs, error) {
	if count == 0 {
		return nil, nil
	}
	if count > maxIovecs {
		return nil, unix.EINVAL
	}
	pieces, err := array.LoadSlice(m, int(count))
	if err != nil {
		return nil, err
	}
	for _, piece := range pieces {
		if int64(piece.Len) < 0 {
			return nil, unix.EINVAL
		}
	}
	kept, room := pieces[:0], maxTransfer
	for _, piece := range pieces {
		if piece, err = piece.clipped(room); err != nil {
			return nil, err
		}
		if piece.Len > 0 {
			kept = append(kept, piece)
			room -= int(piece.Len)
		}
	}
	return kept, nil
}

// size is the number of bytes in all pieces.
func (v iovecs) size() int {
	total := 0
	for _, piece := range v {
		total += int(piece.Len)
	}
	return total
}

// each visits the parts of the length bytes that start at offset, until one
// comes up short. done is how many bytes precede the part.
func (v iovecs) each(offset, length int, visit func(addr guest.Addr, done, n int) int) int {
	done := 0
	for _, piece := range v {
		if done == length {
			break
		}
		if offset >= int(piece.Len) {
			offset -= int(piece.Len)
			continue
		}
		want := min(int(piece.Len)-offset, length-done)
		got := visit(piece.Base+guest.Addr(offset), done, want)
		done += got
		if got < want {
			break
		}
		offset = 0
	}
	return done
}

// gather fills dst with the bytes that start at offset, as far as there are
// any. A fault gives a short count and its error.
func (v iovecs) gather(m guest.Memory, offset int, dst []byte) (copied int, err error) {
	copied = v.each(offset, len(dst), func(addr guest.Addr, done, n int) int {
		n, err = m.CopyIn(addr, dst[done:done+n])
		return n
	})
	return copied, err
}

// scatter is the reverse of gather.
func (v iovecs) scatter(m guest.Memory, offset int, src []byte) (copied int, err error) {
	copied = v.each(offset, len(src), func(addr guest.Addr, done, n int) int {
		n, err = m.CopyOut(addr, src[done:done+n])
		return n
	})
	return copied, err
}
