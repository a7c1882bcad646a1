package vfs

import "golang.org/x/sys/unix"

// Slots is descriptors that are spoken for but not yet open.
type Slots struct {
	table *FDTable
	fds   []FD
	used  int
}

// Reserve takes the n lowest free descriptors, so that a syscall can fail with
// EMFILE before it does anything, and with EFAULT before the guest has a file.
func (t *FDTable) Reserve(n int) (*Slots, error) {
	s := &Slots{table: t}
	return s, s.reserve(n)
}

func (s *Slots) reserve(n int) error {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	for range n {
		fd, err := s.table.allocate(0, slot{reserved: true})
		if err != nil {
			s.vacateUnused()
			return err
		}
		s.fds = append(s.fds, fd)
	}
	return nil
}

// FDs returns the descriptors in order.
func (s *Slots) FDs() []FD { return s.fds }

// Install opens the next descriptors, one for each file. Of flags, only O_CLOEXEC
// counts.
func (s *Slots) Install(flags OpenFlags, files ...*File) {
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	for _, f := range files {
		s.table.slots[s.fds[s.used]] = slot{file: f, closeOnExec: flags.Has(unix.O_CLOEXEC)}
		s.used++
	}
}

// Release frees the descriptors that Install has not opened.
func (s *Slots) Release() {
	if s.used == len(s.fds) {
		return
	}
	s.table.mu.Lock()
	defer s.table.mu.Unlock()
	s.vacateUnused()
}

func (s *Slots) vacateUnused() {
	for ; s.used < len(s.fds); s.used++ {
		s.table.vacate(s.fds[s.used])
	}
}
