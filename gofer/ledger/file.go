package ledger

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// A record follows its length and its CRC-32.
	frameSize = 8
	maxRecord = 16 << 10

	// reserve is the room that a Writer keeps at the ledger's end, so that files can
	// be removed from a workspace that has filled the disk.
	reserve = 256 << 10
)

// Frame appends r as it lies in the file.
func (r *Record) Frame(b []byte) []byte {
	start := len(b)
	b = r.Append(append(b, make([]byte, frameSize)...))
	body := b[start+frameSize:]
	binary.LittleEndian.PutUint32(b[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(b[start+4:], crc32.ChecksumIEEE(body))
	return b
}

// A Log is a ledger that has been read.
type Log struct {
	*Tree
	Count int   // of its records
	End   int64 // of the last whole one
}

// Read replays a ledger. It leaves out a last record that a crash cut short, and the
// files that have no name.
func Read(fd int) (Log, error) {
	log, in := Log{Tree: NewTree()}, window{fd: fd}
	for {
		frame, err := in.at(log.End, frameSize)
		if err != nil || len(frame) < frameSize {
			return log.finish(), err
		}
		length, sum := int(binary.LittleEndian.Uint32(frame)), binary.LittleEndian.Uint32(frame[4:])
		var r Record
		if length == 0 || length > maxRecord {
			return log.finish(), in.checkBlank(log.End, log.End)
		}
		body, err := in.at(log.End+frameSize, length)
		if err != nil || len(body) < length {
			return log.finish(), err
		}
		next := log.End + frameSize + int64(length)
		if crc32.ChecksumIEEE(body) != sum {
			return log.finish(), in.checkBlank(log.End, next)
		}
		if err = r.Parse(body); err == nil {
			err = log.Check(&r)
		}
		if err != nil {
			return log, fmt.Errorf("the ledger is damaged: the record at byte %d is impossible (%v)", log.End, err)
		}
		if unlinked := log.Apply(&r); unlinked != nil {
			log.Release(unlinked)
		}
		log.Count, log.End = log.Count+1, next
	}
}

func (log Log) finish() Log {
	for _, n := range log.nodes {
		log.Release(n)
	}
	return log
}

// A window reads a file front to back in large pieces.
type window struct {
	fd    int
	start int64
	bytes []byte
}

// at is short only at the end of the file.
func (w *window) at(offset int64, length int) ([]byte, error) {
	if offset < w.start || offset+int64(length) > w.start+int64(len(w.bytes)) {
		w.start, w.bytes = offset, slices.Grow(w.bytes[:0], 4*maxRecord)
		for len(w.bytes) < length {
			n, err := unix.Pread(w.fd, w.bytes[len(w.bytes):cap(w.bytes)], offset+int64(len(w.bytes)))
			if err == unix.EINTR {
				continue
			} else if err != nil {
				return nil, fmt.Errorf("read the ledger: %w", err)
			} else if n == 0 {
				break
			}
			w.bytes = w.bytes[:len(w.bytes)+n]
		}
	}
	rest := w.bytes[offset-w.start:]
	return rest[:min(length, len(rest))], nil
}

// checkBlank accepts a bad record if only zeros follow it, as after a power failure.
func (w *window) checkBlank(bad, from int64) error {
	for {
		rest, err := w.at(from, maxRecord)
		if err != nil || len(rest) == 0 {
			return err
		} else if len(bytes.TrimLeft(rest, "\x00")) != 0 {
			return fmt.Errorf("the ledger is damaged at byte %d", bad)
		}
		from += int64(len(rest))
	}
}

// A Writer appends to a ledger.
type Writer struct {
	fd       int
	end      int64
	reserved int64 // where the allocated room ends
	buffer   []byte
	broken   error
}

// NewWriter continues a ledger from Log.End.
func NewWriter(fd int, end int64) (*Writer, error) {
	w := &Writer{fd: fd, end: end}
	size, err := unix.Seek(fd, 0, io.SeekEnd)
	if err == nil && size != end {
		err = unix.Ftruncate(fd, end)
	}
	return w, err
}

// Reserve precedes a change that takes room on the disk. It fails if there would be
// too little left to record removals.
func (w *Writer) Reserve() error {
	if w.reserved >= w.end+reserve/2 {
		return nil
	}
	if err := unix.Fallocate(w.fd, unix.FALLOC_FL_KEEP_SIZE, w.end, reserve); err == unix.ENOSPC || err == unix.EDQUOT {
		return err
	}
	w.reserved = w.end + reserve // Or the filesystem has no way to reserve.
	return nil
}

// Append adds a whole record or nothing.
func (w *Writer) Append(r *Record) error {
	if w.broken != nil {
		return w.broken
	}
	if w.buffer = r.Frame(w.buffer[:0]); len(w.buffer) > frameSize+maxRecord {
		return unix.ENAMETOOLONG // Read would take it for damage.
	}
	for done := 0; done < len(w.buffer); {
		n, err := unix.Pwrite(w.fd, w.buffer[done:], w.end+int64(done))
		if err == nil {
			done += n
		} else if err != unix.EINTR {
			// What is left of a record has the guest's text, and must not pass for another.
			if done != 0 {
				w.broken, w.reserved = unix.Ftruncate(w.fd, w.end), 0
			}
			return err
		}
	}
	w.end += int64(len(w.buffer))
	return nil
}

// Sync flushes the ledger to storage. It may run beside the other methods.
func (w *Writer) Sync() error { return unix.Fdatasync(w.fd) }
