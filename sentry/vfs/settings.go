package vfs

import "sync/atomic"

// Settings is the part of /proc/sys/fs that can be changed.
type Settings struct {
	// The inotify instances and watches of one user, and the events that a new
	// instance can hold.
	InotifyInstances, InotifyWatches, InotifyQueue atomic.Int32

	// LeaseBreakTime is the seconds that a lease's holder has to give it up. Zero
	// is no limit.
	LeaseBreakTime atomic.Int32
}

func (s *Settings) setDefaults() {
	s.InotifyInstances.Store(1024)
	s.InotifyWatches.Store(1 << 19)
	s.InotifyQueue.Store(16384)
	s.LeaseBreakTime.Store(45)
}

// Settings returns the sandbox's settings.
func (v *VFS) Settings() *Settings { return &v.settings }
