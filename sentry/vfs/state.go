package vfs

import (
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// InodeState is what the VFS keeps for each inode. Its zero value is ready.
type InodeState struct {
	capable atomic.Bool // it has been given file capabilities

	// writers counts the files open for writing or, below zero, the running
	// programs that forbid that.
	writers atomic.Int32

	// linkable says that link may give the inode a name though it has none, as
	// after O_TMPFILE.
	linkable atomic.Bool

	// opens counts a regular file's open files, but not those with O_PATH.
	opens atomic.Int32

	// WriteHint is from F_SET_RW_HINT. It is for storage, which the host runs.
	WriteHint atomic.Uint32

	// Copies is for private mappings of a regular file.
	Copies platform.Copies

	locks  atomic.Pointer[lockSet]
	leases atomic.Pointer[leaseSet]

	// observed is replaced, never changed.
	observed atomic.Pointer[[]*Observation]

	mu       sync.Mutex
	attached any
}

// State implements Inode.
func (s *InodeState) State() *InodeState { return s }

// Attach returns the T that stands behind inode, such as a FIFO's pipe or a
// bound socket. If there is none, it keeps what create returns. The attachment
// lasts as long as the Inode, so its user holds the Inode or a Location.
func Attach[T any](inode Inode, create func() T) T {
	s := Common(inode)
	s.mu.Lock()
	defer s.mu.Unlock()
	value, ok := s.attached.(T)
	if !ok {
		value = create()
		s.attached = value
	}
	return value
}

// A claim is what an open file has added to its inode's count of writers.
type claim = int32

const (
	claimWrite   claim = 1
	claimExecute claim = -1
)

// claim fails with ETXTBSY while the opposite claim is held.
func (s *InodeState) claim(c claim) error {
	for {
		n := s.writers.Load()
		if n*c < 0 {
			return unix.ETXTBSY
		}
		if s.writers.CompareAndSwap(n, n+c) {
			return nil
		}
	}
}

func (s *InodeState) unclaim(c claim) { s.writers.Add(-c) }
