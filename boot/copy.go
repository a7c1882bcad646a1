package boot

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxCopyDepth bounds the nesting of folders that a tmpfs is filled from.
const maxCopyDepth = 256

// copyFolder copies what is in from into to, with modes and owners. Like runc's
// tmpcopyup, it does not keep hard links or times.
func (t *tree) copyFolder(to, from vfs.Location, depth int) error {
	if depth == 0 {
		return unix.ELOOP
	}
	entries, err := from.Inode().(vfs.Directory).List(t.root)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := t.copyEntry(to, from, entry.Name, depth); err != nil {
			return fmt.Errorf("copy %s: %w", entry.Name, err)
		}
	}
	return nil
}

func (t *tree) copyEntry(to, from vfs.Location, name string, depth int) error {
	source, target := vfs.Path{From: from, Name: name, NoFollow: true}, vfs.Path{From: to, Name: name, NoFollow: true}
	original, stat, err := t.context.Stat(t.root, source)
	if err != nil {
		return err
	}
	node := vfs.NewNode{Mode: stat.Mode, Rdev: stat.Rdev}
	if stat.Mode.Type() == unix.S_IFLNK {
		if node.Target, err = original.Readlink(t.root); err != nil {
			return err
		}
	}
	copied, err := t.context.Create(t.root, target, node)
	switch {
	case err == unix.EEXIST:
		return nil // /dev has its usual files already
	case err != nil:
	case stat.Mode.IsDir():
		err = t.copyFolder(copied, original, depth-1)
	case stat.Mode.IsRegular():
		err = t.copyData(target, source)
	}
	if err == nil {
		err = copied.Chown(t.root, stat.UID, stat.GID)
	}
	if err == nil && node.Target == "" {
		err = copied.Chmod(t.root, stat.Mode.Permissions())
	}
	return err
}

func (t *tree) copyData(target, source vfs.Path) error {
	in, err := t.context.Open(t.root, source, unix.O_RDONLY|unix.O_NONBLOCK|vfs.LargeFile, 0)
	if err != nil {
		return err
	}
	defer in.Release()
	out, err := t.context.Open(t.root, target, unix.O_WRONLY|vfs.LargeFile, 0)
	if err != nil {
		return err
	}
	defer out.Release()
	buffer := make([]byte, 64<<10)
	for {
		n, err := in.Read(t.root, buffer)
		if n == 0 || err != nil {
			return err
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[n:] {
			if n, err = out.Write(t.root, rest); err != nil {
				return err
			}
		}
	}
}
