package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/inventory"
)

// createAt makes the host's copy of a file that is no folder or symlink.
func createAt(dir *os.File, name string, n *node) (*os.File, error) {
	fd, err := unix.Openat(int(dir.Fd()), name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Fchmod(fd, inventory.HostMode(n.Mode)&0o777); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), dir.Name()), nil
}

// stage keeps a regular file's contents. Long runs of zeros become holes.
func (u *unpacker) stage(n *node, contents io.Reader) (err error) {
	u.staged++
	n.contents = u.staged
	f, err := createAt(u.staging, strconv.Itoa(n.contents), n)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	for size, written := int64(0), int64(0); ; {
		count, end := fill(contents, u.buffer)
		if end != nil && end != io.EOF {
			return end
		}
		if chunk := u.buffer[:count]; bytes.Count(chunk, []byte{0}) != count {
			if _, err := f.WriteAt(chunk, size); err != nil {
				return err
			}
			written = size + int64(count)
		}
		if size += int64(count); end == nil {
			continue
		} else if written < size {
			return f.Truncate(size)
		}
		return nil
	}
}

// fill is io.ReadFull, but tells the end of a file from that of a layer which is cut short.
func fill(r io.Reader, buffer []byte) (count int, err error) {
	for n := 0; count < len(buffer) && err == nil; count += n {
		n, err = r.Read(buffer[count:])
	}
	return count, err
}

// A writer makes a finished tree on the host. Each name is new, and goes into a folder
// that the writer itself has made and holds open.
type writer struct {
	ctx           context.Context
	staging, root *os.File
	entries       []inventory.Entry
	paths         map[*node]string // the first of each that has been written
	size          int64
}

// write returns the inventory, and the bytes that the files take.
func (u *unpacker) write(ctx context.Context, root *os.File) ([]byte, int64, error) {
	w := writer{ctx: ctx, staging: u.staging, root: root, paths: map[*node]string{}}
	if err := w.folder(root, "", u.root); err != nil {
		return nil, 0, err
	} else if err := w.finish(root, ".", u.root); err != nil {
		return nil, 0, err
	}
	list, err := inventory.Encode(w.entries)
	return list, w.size, err
}

func (w *writer) folder(dir *os.File, path string, n *node) error {
	if err := w.ctx.Err(); err != nil {
		return err
	}
	prefix := path
	if path != "" {
		prefix += "/"
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		child := n.children[name].node
		opened, err := w.create(dir, name, prefix+name, child)
		if err != nil {
			return fmt.Errorf("write %.200q in the cache: %w", prefix+name, err)
		} else if opened == nil {
			n.Disguises = n.Disguises || child.is(unix.S_IFREG) && inventory.HostMode(child.Mode) != child.Mode
			w.list(prefix+name, child)
			continue
		}
		err = w.folder(opened, prefix+name, child)
		if opened.Close(); err == nil {
			err = w.finish(dir, name, child)
		}
		if err != nil {
			return err
		}
	}
	w.list(path, n)
	return nil
}

func (w *writer) list(path string, n *node) {
	entry := n.Entry
	entry.Path = path
	w.entries = append(w.entries, entry)
}

// create returns a folder open, for the caller to fill and finish.
func (w *writer) create(dir *os.File, name, path string, n *node) (_ *os.File, err error) {
	at := int(dir.Fd())
	if first, ok := w.paths[n]; ok {
		return nil, unix.Linkat(int(w.root.Fd()), first, at, name, 0)
	}
	switch {
	case n.is(unix.S_IFDIR):
		if err := unix.Mkdirat(at, name, inventory.HostMode(n.Mode)&0o777); err != nil {
			return nil, err
		}
		fd, err := unix.Openat(at, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), path), err
	case n.is(unix.S_IFLNK):
		err = unix.Symlinkat(n.target, at, name)
	case n.is(unix.S_IFREG):
		// Unlike a rename, this fails where the host takes two names for one.
		err = unix.Linkat(int(w.staging.Fd()), strconv.Itoa(n.contents), at, name, 0)
	default:
		var placeholder *os.File
		if placeholder, err = createAt(dir, name, n); err == nil {
			err = placeholder.Close()
		}
	}
	if w.paths[n] = path; err != nil {
		return nil, err
	}
	return nil, w.finish(dir, name, n)
}

// finish sets a file's times, and counts its blocks.
func (w *writer) finish(dir *os.File, name string, n *node) error {
	mtime := unix.Timespec{Sec: n.mtime.Unix(), Nsec: int64(n.mtime.Nanosecond())}
	if err := unix.UtimesNanoAt(int(dir.Fd()), name, []unix.Timespec{mtime, mtime}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	var st unix.Stat_t
	err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	w.size += st.Blocks * 512
	return err
}
