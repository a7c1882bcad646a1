package vfs

// SetCacheSize lets a test provoke eviction.
func (v *VFS) SetCacheSize(n int) { v.names.limit = n }

// CachedNames is how many names the cache holds.
func (v *VFS) CachedNames() int { return v.names.size }

// LeaveRoomForLocks counts all but n of the locks that a sandbox may have as held.
func (v *VFS) LeaveRoomForLocks(n int64) { v.locks.held.Store(maxLocks - n) }
