package vfs

// SetCacheSize lets a test provoke eviction.
func (v *VFS) SetCacheSize(n int) { v.names.limit = n }

// CachedNames is how many names the cache holds.
func (v *VFS) CachedNames() int { return v.names.size }
