package syscalls

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func getdentsCalls() []entry {
	return []entry{call3(unix.SYS_GETDENTS, getdents), call3(unix.SYS_GETDENTS64, getdents64)}
}

// A direntLayout is linux_dirent or linux_dirent64. Both start with the inode
// number, the next offset and the record's length, and differ in where the type is.
type direntLayout bool

const (
	typeLast  direntLayout = false
	typeFirst direntLayout = true
)

const direntHeaderSize = 8 + 8 + 2

func direntSize(e vfs.DirEntry) int { return (direntHeaderSize + 1 + len(e.Name) + 1 + 7) &^ 7 }

func (layout direntLayout) encode(record []byte, e vfs.DirEntry, next int64) {
	clear(record)
	binary.LittleEndian.PutUint64(record, e.Ino)
	binary.LittleEndian.PutUint64(record[8:], uint64(next))
	binary.LittleEndian.PutUint16(record[16:], uint16(len(record)))
	kind, body := byte(e.Type.Type()>>12), record[direntHeaderSize:]
	if layout == typeFirst {
		body[0] = kind
		copy(body[1:], e.Name)
	} else {
		copy(body, e.Name)
		body[len(body)-1] = kind
	}
}

func getdents(t *kernel.Task, fd vfs.FD, buffer guest.Addr, size uint32) (int, error) {
	return readDirectory(t, fd, buffer, size, typeLast)
}

func getdents64(t *kernel.Task, fd vfs.FD, buffer guest.Addr, size uint32) (int, error) {
	return readDirectory(t, fd, buffer, size, typeFirst)
}

func readDirectory(t *kernel.Task, fd vfs.FD, buffer guest.Addr, size uint32, layout direntLayout) (int, error) {
	f, err := t.Files().Get(fd)
	if err != nil {
		return 0, err
	}
	defer f.Release()
	var written int
	err = f.ReadDir(t, func(entries []vfs.DirEntry, offset int64) (int, error) {
		if len(entries) == 0 {
			return 0, nil
		}
		count, length := direntsThatFit(entries, min(int(size), kernel.MaxBuffer))
		if count == 0 {
			return 0, unix.EINVAL
		}
		records := t.Buffer(length)
		for i, rest := 0, records; i < count; i++ {
			n := direntSize(entries[i])
			layout.encode(rest[:n], entries[i], offset+int64(i)+1)
			rest = rest[n:]
		}
		copied, err := t.CopyOut(buffer, records)
		if count, written = direntsThatFit(entries, copied); count == 0 {
			return 0, err
		}
		return count, nil
	})
	return written, err
}

func direntsThatFit(entries []vfs.DirEntry, room int) (count, length int) {
	for ; count < len(entries) && length+direntSize(entries[count]) <= room; count++ {
		length += direntSize(entries[count])
	}
	return count, length
}
