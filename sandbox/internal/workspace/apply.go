package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/internal/filecopy"
)

// ApplyOptions are the flags and arguments of `apply`.
type ApplyOptions struct {
	Selection
	WithHeld bool // also apply what would later run on the host
	Force    bool // also overwrite what the host has changed meanwhile
}

const temporaryPrefix = ".redoubt-apply-"

// errOvertaken is a host that changes a file while apply runs.
var errOvertaken = errors.New("the host has changed it, or its folder, meanwhile")

// An applier carries changes to the host. Each is one step that happens whole or not at all,
// and stays in the workspace until all are on the host's disk. So after a crash the next
// review finds some of them done, and the rest still to do.
type applier struct {
	*review
	temporary string // the name under which a file is made
}

// Apply carries changes to the host, and tells out what it did. It reports whether it
// refused any for a conflict. Those, and the ones held back, stay in the workspace.
func (w *Workspace) Apply(out io.Writer, options ApplyOptions) (refused bool, err error) {
	defer func() { err = w.blame(err) }()
	h, err := w.openHost()
	if err != nil {
		return false, err
	}
	defer h.close()
	if err := h.unfinished.removeTemporaries(h); err != nil {
		return false, err
	}
	a := applier{w.review(h), temporaryPrefix + rand.Text()}
	chosen, err := a.selected(options.Selection)
	if err == nil {
		err = h.unfinished.begin()
	}
	if err != nil {
		return false, err
	}
	var report outcome
	var ready []*change
	for _, c := range chosen {
		switch {
		case c.held != "" && !options.WithHeld:
			report.held = append(report.held, c)
		case c.conflict != "" && !options.Force:
			report.refused = append(report.refused, c)
		default:
			ready = append(ready, c)
		}
	}
	remaining := maps.Clone(a.byPath)
	torn := map[string]bool{}
	for _, c := range a.inOrder(ready) {
		if err = errOvertaken; !torn[c.repository] {
			err = a.apply(c)
		}
		if err == errOvertaken {
			c.conflict, err, torn[c.repository] = err.Error(), nil, c.repository != ""
			report.refused = append(report.refused, c)
		} else if err != nil {
			err = fmt.Errorf("apply %s: %w; nothing is lost, and apply can be run again", escape.Line(c.path), err)
			break
		} else {
			delete(remaining, c.path)
			report.applied++
		}
	}
	if unfinished := a.finish(remaining); err == nil {
		err = unfinished
	}
	report.print(out, a.review)
	return len(report.refused) != 0, err
}

// inOrder makes before it removes, so that a moved file is never in neither place. A
// repository gets its objects before anything that names them.
func (a *applier) inOrder(changes []*change) []*change {
	var folders, files, pointers, removals []*change
	for _, c := range changes {
		switch {
		case c.new.mode.IsDir():
			folders = append(folders, c)
		case c.new.mode == 0 || c.removesFolder():
			removals = append(removals, c)
		case c.repository != "" && !a.addsObject(c):
			pointers = append(pointers, c)
		default:
			files = append(files, c)
		}
	}
	slices.Reverse(removals)
	return slices.Concat(folders, files, pointers, removals)
}

func (a *applier) apply(c *change) error {
	parent, name := ledger.Split(c.path)
	dir, err := a.host.open(parent, unix.O_PATH|unix.O_DIRECTORY)
	if err == nil {
		defer unix.Close(dir)
		err = a.applyIn(dir, parent, name, c)
	}
	if isAbsence(err) || err == unix.EEXIST || err == unix.ENOTEMPTY || err == unix.EISDIR {
		return errOvertaken
	}
	return err
}

func (a *applier) applyIn(dir int, parent, name string, c *change) error {
	switch {
	case c.new.mode.IsDir() && c.old.Mode.IsDir():
		return a.setFolderMode(c)
	case c.new.mode.IsRegular() && c.new.node.OnHost && c.old.links == 1:
		return a.setFileMode(c)
	}
	// Noting the temporary name also says which filesystems to flush.
	if err := a.host.unfinished.willRemove(ledger.Join(parent, a.temporary)); err != nil {
		return err
	} else if err := a.makeWritable(dir, parent); err != nil {
		return err
	}
	if c.new.mode != 0 && !c.new.mode.IsDir() {
		return a.replace(dir, name, c)
	}
	if err := a.remove(dir, name, c); err != nil || c.new.mode == 0 {
		return err
	}
	if now, err := a.host.look(c.path); err != nil || now.Mode != 0 {
		return errOvertaken
	} else if err := a.host.unfinished.willChmod(c.path, permissions(c.new.mode)); err != nil {
		return err
	} else if err := unix.Mkdirat(dir, name, 0o700); err != nil {
		return err
	}
	return a.setFolderMode(c)
}

// recheck sees that the host's file is still the one that was reviewed. Its change time
// does not count, since apply itself moves that of a file with several names.
func (a *applier) recheck(c *change) error {
	now, err := a.host.look(c.path)
	if err == nil && (now.Mode.Type() != c.old.Mode.Type() || now.Ino != c.old.Ino ||
		!now.Mode.IsDir() && (now.Mode != c.old.Mode || now.Size != c.old.Size || now.Mtime != c.old.Mtime)) {
		return errOvertaken
	}
	return err
}

func (a *applier) remove(dir int, name string, c *change) error {
	switch err := a.recheck(c); {
	case err != nil || c.old.Mode == 0:
		return err
	case c.old.Mode.IsDir():
		return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR)
	}
	return unix.Unlinkat(dir, name, 0)
}

// makeWritable opens a read-only folder of the user's until the end.
func (a *applier) makeWritable(dir int, path string) error {
	if unix.Access(link(dir), unix.W_OK|unix.X_OK) != unix.EACCES {
		return nil
	}
	f, err := a.host.look(path)
	if err != nil || f.uid != unix.Geteuid() {
		return unix.EACCES
	} else if err := a.host.unfinished.willChmod(path, permissions(f.Mode)); err != nil {
		return err
	}
	return chmodFolder(dir, permissions(f.Mode)|0o700)
}

// setFolderMode leaves the folder open to its owner until the end.
func (a *applier) setFolderMode(c *change) error {
	dir, err := a.host.open(c.path, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if c.old.Mode.IsDir() {
		// Only a change that can be made may be promised.
		now, err := describe(dir)
		if err == nil {
			err = unix.Chmod(link(dir), uint32(now.Mode&0o7777))
		}
		if err == nil {
			err = a.host.unfinished.willChmod(c.path, permissions(c.new.mode))
		}
		if err != nil {
			return err
		}
	}
	return chmodFolder(dir, permissions(c.new.mode)|0o700)
}

// setFileMode is for a file with one name, whose contents the guest has left alone.
func (a *applier) setFileMode(c *change) error {
	fd, err := a.host.open(c.path, unix.O_PATH)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if now, err := describe(fd); err != nil || now != c.old {
		return errOvertaken
	}
	return unix.Chmod(link(fd), uint32(permissions(c.new.mode)))
}

// replace makes a new file and renames it into place, so the host's is never written.
func (a *applier) replace(dir int, name string, c *change) (err error) {
	defer func() {
		if err != nil {
			_ = unix.Unlinkat(dir, a.temporary, 0) // If this fails, so will the end of the apply.
		}
	}()
	switch c.new.mode.Type() {
	case unix.S_IFLNK:
		err = unix.Symlinkat(c.new.node.Target, dir, a.temporary)
	case unix.S_IFIFO:
		if err = unix.Mkfifoat(dir, a.temporary, 0o600); err == nil {
			err = unix.Fchmodat(dir, a.temporary, uint32(permissions(c.new.mode)), 0)
		}
	default:
		err = a.write(dir, c)
	}
	if err == nil && c.old.Mode.IsDir() {
		err = a.remove(dir, name, c)
	} else if err == nil {
		err = a.recheck(c)
	}
	if err != nil {
		return err
	}
	if c.old.Mode == 0 {
		// A filesystem that lacks this flag has only the check above.
		if err = unix.Renameat2(dir, a.temporary, dir, name, unix.RENAME_NOREPLACE); err != unix.EINVAL {
			return err
		}
	}
	return unix.Renameat(dir, a.temporary, dir, name)
}

func (a *applier) write(dir int, c *change) error {
	from, err := a.readNew(c)
	if err != nil {
		return fmt.Errorf("read its contents: %w", err)
	}
	defer from.Close()
	to, err := unix.Openat(dir, a.temporary, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	if err = filecopy.Copy(to, int(from.Fd()), c.new.size); err == nil && c.old.Mode.IsRegular() {
		a.inheritFromOld(to, c)
	}
	if err == nil {
		err = unix.Fchmod(to, uint32(permissions(c.new.mode)))
	}
	if err == nil {
		err = unix.UtimesNanoAt(dir, a.temporary, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, c.new.mtime}, unix.AT_SYMLINK_NOFOLLOW)
	}
	if closed := unix.Close(to); err == nil {
		err = closed // A network filesystem reports a failed write here.
	}
	return err
}

// inheritFromOld gives a file the owner, the ACL and the user's attributes of the one that
// it replaces, as far as the host allows.
func (a *applier) inheritFromOld(to int, c *change) {
	if unix.Fchown(to, c.old.uid, c.old.gid) != nil {
		_ = unix.Fchown(to, -1, c.old.gid)
	}
	old, err := a.host.open(c.path, unix.O_PATH)
	if err != nil {
		return
	}
	defer unix.Close(old)
	size, _ := unix.Listxattr(link(old), nil)
	if size <= 0 {
		return
	}
	names, value := make([]byte, size), make([]byte, 64<<10)
	size, _ = unix.Listxattr(link(old), names)
	for name := range strings.SplitSeq(string(names[:max(size, 0)]), "\x00") {
		if strings.HasPrefix(name, "user.") || name == "system.posix_acl_access" {
			if n, err := unix.Getxattr(link(old), name, value); err == nil {
				_ = unix.Fsetxattr(to, name, value[:n], 0)
			}
		}
	}
}
