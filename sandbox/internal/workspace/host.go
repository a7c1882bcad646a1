package workspace

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/gofer/ledger"
	"github.com/redoubt-sandbox/redoubt/internal/escape"
)

// host is the folder that a workspace covers. Its paths are relative, and the folder's own is empty.
type host struct {
	root       int
	unfinished *unfinished
}

// A hostFile is what the host has at a path now. Only a symlink has its Content.
type hostFile struct {
	ledger.Base
	links    uint32
	uid, gid int
}

func (w *Workspace) openHost() (*host, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	root, err := unix.Openat2(unix.AT_FDCWD, w.Folder, &how)
	if err == unix.ELOOP {
		return nil, fmt.Errorf("the path of its folder, %s, now has a symlink in it", escape.Line(w.Folder))
	} else if err != nil {
		return nil, fmt.Errorf("open its folder, %s: %w", escape.Line(w.Folder), err)
	}
	h := &host{root: root}
	if h.unfinished, err = readUnfinished(w.file(unfinishedName)); err != nil {
		unix.Close(root)
		return nil, err
	}
	return h, nil
}

func (h *host) close() {
	unix.Close(h.root)
	h.unfinished.close()
}

// open follows no symlink, and waits for no FIFO.
func (h *host) open(path string, flags uint64) (int, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	how := unix.OpenHow{Flags: flags | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	for {
		if fd, err := unix.Openat2(h.root, cmp.Or(path, "."), &how); err != unix.EINTR {
			return fd, err
		}
	}
}

func isAbsence(err error) bool { return err == unix.ENOENT || err == unix.ENOTDIR || err == unix.ELOOP }

// look gives the zero value for no file, and for a folder the mode that an unfinished
// apply will leave it with.
func (h *host) look(path string) (hostFile, error) {
	fd, err := h.open(path, unix.O_PATH)
	if isAbsence(err) {
		return hostFile{}, nil
	} else if err != nil {
		return hostFile{}, err
	}
	defer unix.Close(fd)
	f, err := describe(fd)
	if mode, pending := h.unfinished.modes[path]; pending && f.Mode.IsDir() {
		f.Mode = withPermissions(f.Mode, mode)
	}
	return f, err
}

func describe(fd int) (hostFile, error) {
	var st unix.Statx_t
	if err := unix.Statx(fd, "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS, &st); err != nil {
		return hostFile{}, err
	}
	f := hostFile{Base: ledger.BaseOf(&st), links: st.Nlink, uid: int(st.Uid), gid: int(st.Gid)}
	if !f.Mode.IsSymlink() {
		return f, nil
	}
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(fd, "", target)
	f.Content = string(target[:max(n, 0)])
	return f, err
}

// regular takes over a descriptor, or the error in opening one, if it is a regular file's.
func regular(fd int, err error) (*os.File, error) {
	if err != nil {
		return nil, err
	}
	if f, err := describe(fd); err != nil || !f.Mode.IsRegular() {
		unix.Close(fd)
		return nil, cmp.Or(err, error(unix.EINVAL))
	}
	return os.NewFile(uintptr(fd), "its contents"), nil
}

func (h *host) read(path string) (*os.File, error) { return regular(h.open(path, unix.O_RDONLY)) }

// eachName stops when visit returns false.
func (h *host) eachName(path string, visit func(name string) bool) error {
	fd, err := h.open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), "the folder")
	defer dir.Close()
	for {
		names, err := dir.Readdirnames(256)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if !visit(name) {
				return nil
			}
		}
	}
}

// link is a path to the very file that a descriptor has, for calls that take no O_PATH one.
func link(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// permissions are the bits of a mode that a workspace carries to the host.
func permissions(m ledger.Mode) ledger.Mode {
	switch {
	case m.IsSymlink():
		return 0
	case m.IsDir():
		return m & 0o1777
	}
	return m & 0o777
}

// withPermissions leaves a folder the set-group-ID bit that the host gave it.
func withPermissions(dir, permissions ledger.Mode) ledger.Mode { return dir&^0o1777 | permissions }

func sameMode(a, b ledger.Mode) bool { return a.Type() == b.Type() && permissions(a) == permissions(b) }
