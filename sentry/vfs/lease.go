package vfs

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A lease has an open file's owner told before anybody else opens or truncates
// the file. A file has at most one.
type lease struct {
	file      *File
	kind      LockType
	announce  func()
	shrinking bool      // somebody waits for it to become
	target    LockType  // this,
	deadline  time.Time // which it does by itself then, unless that is zero
}

// A leaseSet is an inode's leases. Like locks, they bind only guests.
type leaseSet struct {
	mu      sync.Mutex
	leases  []*lease
	waiters map[*lockWaiter]struct{}
}

func (s *leaseSet) of(f *File) *lease {
	if i := slices.IndexFunc(s.leases, func(l *lease) bool { return l.file == f }); i >= 0 {
		return s.leases[i]
	}
	return nil
}

// set changes or ends l, and has every waiter look again.
func (s *leaseSet) set(l *lease, kind LockType) {
	if l.kind = kind; kind == l.target {
		l.shrinking = false
	}
	if kind == unix.F_UNLCK {
		s.leases = slices.DeleteFunc(s.leases, func(each *lease) bool { return each == l })
	}
	for w := range s.waiters {
		w.c.Wake()
	}
}

// expire shrinks the leases whose holders have had their time.
func (s *leaseSet) expire() {
	for _, l := range slices.Clone(s.leases) {
		if l.shrinking && !l.deadline.IsZero() && !time.Now().Before(l.deadline) {
			s.set(l, l.target)
		}
	}
}

// Lease is F_GETLEASE. While a lease is being broken, it is what that must become.
func (f *File) Lease() LockType {
	s := f.Inode().State().leases.Load()
	if s == nil {
		return unix.F_UNLCK
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	switch l := s.of(f); {
	case l == nil:
		return unix.F_UNLCK
	case l.shrinking:
		return l.target
	default:
		return l.kind
	}
}

// SetLease is F_SETLEASE. announce tells the holder to give way, and does not block.
func (f *File) SetLease(c Caller, kind LockType, announce func()) error {
	state, creds := f.Inode().State(), c.Credentials()
	switch {
	case creds.FSUID != f.Inode().Access().UID && !creds.Can(unix.CAP_LEASE):
		return unix.EACCES
	case !f.at.Type().IsRegular(), kind != unix.F_RDLCK && kind != unix.F_WRLCK && kind != unix.F_UNLCK:
		return unix.EINVAL
	}
	state.leases.CompareAndSwap(nil, &leaseSet{waiters: map[*lockWaiter]struct{}{}})
	s := state.leases.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expire()
	own := s.of(f)
	inTheWay := func(l *lease) bool {
		return l != own && (kind == unix.F_WRLCK || l.shrinking && l.target == unix.F_UNLCK)
	}
	var ownWriters int32
	if f.Flags().Writable() && kind == unix.F_WRLCK {
		ownWriters = 1
	}
	switch {
	case kind == unix.F_UNLCK && own == nil:
		return unix.EAGAIN
	case kind == unix.F_UNLCK:
	case state.writers.Load() > ownWriters, kind == unix.F_WRLCK && state.opens.Load() > 1, slices.ContainsFunc(s.leases, inTheWay):
		return unix.EAGAIN
	case own == nil:
		own = &lease{file: f}
		s.leases = append(s.leases, own)
	}
	own.announce = announce
	s.set(own, kind)
	return nil
}

func (f *File) dropLease() {
	s := f.Inode().State().leases.Load()
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if own := s.of(f); own != nil {
		s.set(own, unix.F_UNLCK)
	}
}

// breakLeases waits until no lease forbids opening l with flags.
func (l Location) breakLeases(c Caller, flags OpenFlags) error {
	s := l.Inode().State().leases.Load()
	if s == nil {
		return nil
	}
	allowed := LockType(unix.F_RDLCK)
	if flags.permission()&MayWrite != 0 {
		allowed = unix.F_UNLCK
	}
	patience := time.Duration(l.mount.vfs.settings.LeaseBreakTime.Load()) * time.Second
	w := &lockWaiter{c}
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		deadline, blocked := s.demand(allowed, patience)
		switch {
		case !blocked:
			return nil
		case flags.Has(unix.O_NONBLOCK):
			return unix.EWOULDBLOCK
		}
		s.waiters[w] = struct{}{}
		s.mu.Unlock()
		err := c.Block(deadline)
		s.mu.Lock()
		if delete(s.waiters, w); err != nil && err != unix.ETIMEDOUT {
			return err
		}
	}
}

// demand asks the holders of greater leases than allowed to shrink them, once. It
// reports whether there are any, and when one of them runs out.
func (s *leaseSet) demand(allowed LockType, patience time.Duration) (deadline time.Time, blocked bool) {
	s.expire()
	for _, l := range s.leases {
		if l.kind == allowed {
			continue
		}
		if !l.shrinking || l.target != allowed && allowed == unix.F_UNLCK {
			l.shrinking, l.target, l.deadline = true, allowed, time.Time{}
			if patience > 0 {
				l.deadline = time.Now().Add(patience)
			}
			l.announce()
		}
		deadline, blocked = l.deadline, true
	}
	return deadline, blocked
}
