package vfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A VFS is the files of one sandbox.
type VFS struct {
	names *nameCache
	locks lockRegistry

	observations observations
	handles      handleTable
	settings     Settings
	types        []FilesystemType

	// pathless holds the files that are in no directory.
	pathless struct{ anonymous, pipes, sockets, unlinked *mount }

	listed   atomic.Int64 // entries in the snapshots of open directories
	keptText atomic.Int64

	lastDevice  atomic.Uint32
	lastIno     atomic.Uint64
	lastMountID atomic.Int32

	// mounting is held for every change to a mount, in any namespace.
	mounting    sync.Mutex
	trees       map[Filesystem]*tree          // that have mounts in use
	points      map[*node]map[*mount]struct{} // the namespaces' mounts on each mount point
	mountCount  int
	lastGroupID PeerGroupID

	mu          sync.Mutex
	charDrivers map[Device]Driver
	fifoDriver  Driver
}

// New returns a VFS with no mounts and no drivers.
func New() *VFS {
	v := &VFS{names: newNameCache(defaultCacheSize), charDrivers: map[Device]Driver{}}
	v.settings.setDefaults()
	v.trees, v.points = map[Filesystem]*tree{}, map[*node]map[*mount]struct{}{}
	v.pathless.anonymous = v.newPathlessMount("anon_inodefs", unix.ANON_INODE_FS_MAGIC)
	v.pathless.pipes = v.newPathlessMount("pipefs", unix.PIPEFS_MAGIC)
	v.pathless.sockets = v.newPathlessMount("sockfs", unix.SOCKFS_MAGIC)
	v.pathless.unlinked = v.newPathlessMount("tmpfs", unix.TMPFS_MAGIC)
	return v
}

// NewDevice returns an unused st_dev, for a filesystem that has no disk.
func (v *VFS) NewDevice() Device { return Device(unix.Mkdev(0, v.lastDevice.Add(1))) }

// KeptText counts the bytes that open files of /proc and its like hold. A guest can
// mount any number of those, so they share the count.
func (v *VFS) KeptText() *atomic.Int64 { return &v.keptText }

// RegisterCharDevice makes driver open the character devices numbered dev. A nil
// driver withdraws the number.
func (v *VFS) RegisterCharDevice(dev Device, driver Driver) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if driver == nil {
		delete(v.charDrivers, dev)
	} else {
		v.charDrivers[dev] = driver
	}
}

// SetFIFODriver makes driver open all FIFOs. It is called with no lock held, so
// it may block.
func (v *VFS) SetFIFODriver(driver Driver) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.fifoDriver = driver
}

// driver returns nil if nothing can open such a file.
func (v *VFS) driver(kind Mode, dev Device) Driver {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch kind {
	case unix.S_IFIFO:
		return v.fifoDriver
	case unix.S_IFCHR:
		return v.charDrivers[dev]
	}
	return nil
}
