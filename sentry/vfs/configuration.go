package vfs

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// A Configuration is what fsopen and fspick return: options that gather until a
// filesystem is made of them, or changed by them.
type Configuration struct {
	AlwaysReady
	kind FilesystemType

	mu      sync.Mutex
	phase   configurationPhase
	source  string
	super   SuperFlags
	options Options
	made    Instance // while it waits for its mount
	target  Location // once it has one
}

type configurationPhase int

const (
	describing configurationPhase = iota
	awaitingMount
	reconfiguring
	failed
)

// NewConfiguration starts to describe a filesystem of a type.
func NewConfiguration(kind FilesystemType) *Configuration { return &Configuration{kind: kind} }

// Pick starts to describe a change to the filesystem of the mount whose top is l.
func (l Location) Pick() (*Configuration, error) {
	if !l.IsMountRoot() {
		return nil, unix.EINVAL
	}
	kind, _ := l.mount.vfs.FilesystemType(l.Filesystem().Type()) // any other has no options
	return &Configuration{kind: kind, phase: reconfiguring, target: l, super: l.SuperFlags()}, nil
}

// Set adds an option.
func (cf *Configuration) Set(c Caller, o Option) error {
	cf.mu.Lock()
	defer cf.mu.Unlock()
	switch {
	case cf.phase != describing && cf.phase != reconfiguring:
		return unix.EBUSY
	case cf.super.Take(o):
	case o.Key == "source" && (!o.HasValue || cf.source != ""):
		return unix.EINVAL
	case o.Key == "source":
		cf.source = o.Value
	default:
		if err := cf.kind.Accepts(c, o); err != nil {
			return err
		}
		// With one of each key, the type's own options bound the list.
		cf.options = append(slices.DeleteFunc(cf.options, func(old Option) bool { return old.Key == o.Key }), o)
	}
	return nil
}

// Create makes the filesystem.
func (cf *Configuration) Create(c Caller) (err error) {
	cf.mu.Lock()
	defer cf.mu.Unlock()
	if cf.phase != describing {
		return unix.EBUSY
	}
	if cf.made, err = cf.kind.Create(c, cf.options); err == nil {
		cf.phase = awaitingMount
	} else if err != unix.EPERM {
		cf.phase = failed
	}
	return err
}

// Mount is fsmount.
func (cf *Configuration) Mount(ns *MountNamespace, flags MountFlags) (*File, error) {
	cf.mu.Lock()
	defer cf.mu.Unlock()
	switch cf.phase {
	case describing, failed:
		return nil, unix.EINVAL
	case reconfiguring:
		return nil, unix.EBUSY
	}
	f, err := ns.OpenMount(cf.made, MountOptions{Flags: flags, Source: cf.source, Super: cf.super})
	if err == nil {
		cf.phase, cf.target, cf.source, cf.options = reconfiguring, f.at, "", nil
	}
	return f, err
}

// Apply changes the filesystem.
func (cf *Configuration) Apply(c Caller) error {
	cf.mu.Lock()
	defer cf.mu.Unlock()
	if cf.phase != reconfiguring {
		return unix.EBUSY
	}
	err := cf.target.Reconfigure(c, cf.super, cf.options)
	if cf.source, cf.options = "", nil; err != nil {
		cf.phase = failed
	}
	return err
}

// Read implements Stream. Linux explains its refusals here; this log is empty.
func (*Configuration) Read(Caller, []byte) (int, error) { return 0, unix.ENODATA }

// Write implements Stream.
func (*Configuration) Write(Caller, []byte) (int, error) { return 0, unix.EINVAL }

// Close implements FileOps.
func (*Configuration) Close() {}
