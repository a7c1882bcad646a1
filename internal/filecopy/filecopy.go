// Package filecopy copies and compares the contents of host files, and spends no time
// on their holes. It is not an API.
package filecopy

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// Copy gives an empty file the first size bytes of another, or zeros where that ends
// sooner. It moves the source's offset.
func Copy(to, from int, size int64) error {
	var buffer []byte // once the host has refused to copy by itself
	for at := int64(0); at < size; {
		start, end := nextData(from, at, size)
		for at = start; at < end; {
			n, err := copySome(to, from, at, end-at, buffer)
			switch {
			case err == unix.EINTR:
			case err != nil && buffer != nil, err == unix.ENOSPC, err == unix.EDQUOT:
				return err
			case n > 0:
				at += int64(n)
			case buffer == nil:
				buffer = make([]byte, min(size, 256<<10))
			default:
				at = size
			}
		}
	}
	return unix.Ftruncate(to, size)
}

// Equal reports whether the first size bytes of two files can be read, and are the same.
// It moves their offsets.
func Equal(a, b int, size int64) bool {
	buffer := make([]byte, 2*min(size, 256<<10))
	ofA, ofB := buffer[:len(buffer)/2], buffer[len(buffer)/2:]
	for at, end := int64(0), int64(0); ; {
		if at >= end {
			startA, endA := nextData(a, at, size)
			startB, endB := nextData(b, at, size)
			at, end = min(startA, startB), min(endA, endB)
		}
		if at >= size {
			return true
		}
		n := min(int64(len(ofA)), size-at)
		if !readFull(a, ofA[:n], at) || !readFull(b, ofB[:n], at) || !bytes.Equal(ofA[:n], ofB[:n]) {
			return false
		}
		at += n
	}
}

func readFull(fd int, into []byte, at int64) bool {
	for len(into) > 0 {
		if n, err := unix.Pread(fd, into, at); n > 0 {
			into, at = into[n:], at+int64(n)
		} else if err != unix.EINTR {
			return false
		}
	}
	return true
}

// nextData returns the first run of bytes from at that is no hole.
func nextData(fd int, at, size int64) (start, end int64) {
	start, err := unix.Seek(fd, at, unix.SEEK_DATA)
	if err == unix.ENXIO {
		return size, size
	} else if err != nil {
		return at, size
	}
	if end, err = unix.Seek(fd, start, unix.SEEK_HOLE); err != nil || end <= start {
		end = size
	}
	return start, min(end, size)
}

// copySome shares blocks where the filesystem can, unless it is given a buffer.
func copySome(to, from int, at, length int64, buffer []byte) (int, error) {
	if buffer == nil {
		return unix.CopyFileRange(from, new(at), to, new(at), int(min(length, 1<<30)), 0)
	}
	n, err := unix.Pread(from, buffer[:min(length, int64(len(buffer)))], at)
	if n <= 0 {
		return 0, err
	}
	return unix.Pwrite(to, buffer[:n], at)
}
