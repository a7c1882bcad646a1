package tmpfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A Store hands out host memfds, within a budget of descriptors.
//
// A file that is merely large gets one only while less than half of the budget
// is in use, and otherwise stays on the heap. The rest is for mappings, which
// cannot do without.
type Store struct {
	descriptors *quota
	bytes       budget
	hostPages   int64
	reopen      func(platform.HostFD) (platform.HostFD, error)
}

// NewStore returns a Store that holds at most that many host descriptors.
// reopenReadOnly returns a new, read-only descriptor of a memfd.
func NewStore(descriptors int, reopenReadOnly func(platform.HostFD) (platform.HostFD, error)) (*Store, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return nil, err
	}
	s := &Store{descriptors: new(quota), hostPages: int64(info.Totalram * uint64(info.Unit) / pageSize), reopen: reopenReadOnly}
	s.descriptors.limit.Store(int64(descriptors))
	return s, nil
}

// Part returns a Store whose files also count against s, and share its descriptors.
func (s *Store) Part() *Store {
	return &Store{descriptors: s.descriptors, hostPages: s.hostPages, reopen: s.reopen, bytes: budget{whole: &s.bytes}}
}

// SetLimit bounds the bytes of all the Store's files together, or for 0 lifts the bound.
// Beyond it each filesystem is full. It frees nothing.
func (s *Store) SetLimit(bytes int64) { s.bytes.limit.Store(bytes) }

// Used is the bytes that the Store's files take.
func (s *Store) Used() int64 { return s.bytes.used.Load() }

// scarce reports whether descriptors should go only to files that need them.
func (s *Store) scarce() bool { return s.descriptors.used.Load() >= s.descriptors.limit.Load()/2 }

func (s *Store) create() (int, error) {
	if !s.descriptors.take(1) {
		return -1, unix.ENOMEM
	}
	fd, err := unix.MemfdCreate("guest-file", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		s.descriptors.give(1)
		return -1, unix.ENOMEM
	}
	return fd, nil
}

func (s *Store) readOnly(fd int) (int, error) {
	if !s.descriptors.take(1) {
		return -1, unix.ENOMEM
	}
	reopened, err := s.reopen(platform.HostFD(fd))
	if err != nil {
		s.descriptors.give(1)
		return -1, err
	}
	return int(reopened), nil
}

func (s *Store) close(fd int) {
	unix.Close(fd)
	s.descriptors.give(1)
}
