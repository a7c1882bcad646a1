package platform

import "sync/atomic"

// Copies stands for the pages that private mappings have copied from one file.
// Truncation must take those away too. The host does that for its own mappings, so
// only a platform that makes the copies itself needs to hear. The zero value is ready.
type Copies struct {
	keeper atomic.Pointer[CopyKeeper]
}

// A CopyKeeper drops the copies of pages that lie wholly beyond a file's new size.
type CopyKeeper func(of *Copies, size uint64)

// KeptBy is for implementations of AddressSpace, before they copy a page.
func (c *Copies) KeptBy(keeper *CopyKeeper) { c.keeper.Store(keeper) }

// Truncated follows a change to the file's size.
func (c *Copies) Truncated(size uint64) {
	if keeper := c.keeper.Load(); keeper != nil {
		(*keeper)(c, size)
	}
}
