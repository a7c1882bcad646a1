package gofer

import (
	"sync"

	"golang.org/x/sys/unix"
)

// watchMask is what Client.Events reports, besides IN_IGNORED and IN_Q_OVERFLOW.
const watchMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO |
	unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_EXCL_UNLINK | unix.IN_ONLYDIR

// maxWatches bounds one gofer's share of the user's inotify watches.
const maxWatches = 8192

// watches is the inotify instance that the gofer fills, for the Sentry's cache.
type watches struct {
	fd FD // NoFD if the user has no instance to spare

	mu     sync.Mutex
	newest Watch
	order  []Watch // oldest first, and some have ended with their directories

	vantages vantages // nil unless the gofer relays events
}

// open returns what the Sentry gets, which is NoFD if the instance cannot be made.
func (w *watches) open(relayed bool) (FD, error) {
	fd, _ := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if w.fd = FD(fd); w.fd == NoFD || !relayed {
		return w.fd, nil
	}
	w.vantages = vantages{}
	return signalOf(w.fd)
}

// add watches a directory, or returns 0 if it cannot. At the bound it ends the
// oldest watch, which the Sentry learns from IN_IGNORED.
func (w *watches) add(dir *file) Watch {
	if w.fd == NoFD {
		return 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	wd, err := unix.InotifyAddWatch(int(w.fd), dir.link(), watchMask)
	if err != nil {
		return 0
	}
	// Linux numbers watches upwards, and repeats the number for a watched directory.
	if Watch(wd) > w.newest {
		w.newest = Watch(wd)
		w.order = append(w.order, w.newest)
	}
	if w.vantages != nil {
		w.vantages.record(Watch(wd), dir)
	}
	if len(w.order) > maxWatches {
		delete(w.vantages, w.order[0])
		_, _ = unix.InotifyRmWatch(int(w.fd), uint32(w.order[0]))
		w.order = w.order[1:]
	}
	return Watch(wd)
}

// Filesystem types that x/sys lacks.
const (
	zfsMagic      = 0x2fc12fc1
	bcachefsMagic = 0xca451a4e
)

func traitsOf(filesystemType int64) Traits {
	switch filesystemType {
	case unix.OVERLAYFS_SUPER_MAGIC:
		return Local | Layered
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, zfsMagic, bcachefsMagic,
		unix.TMPFS_MAGIC, unix.RAMFS_MAGIC, unix.SQUASHFS_MAGIC, unix.EROFS_SUPER_MAGIC_V1:
		return Local
	case unix.PROC_SUPER_MAGIC:
		return procfs
	}
	return 0
}
