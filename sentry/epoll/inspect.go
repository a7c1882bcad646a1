package epoll

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Describe implements vfs.Describer.
func (s *Set) Describe(printf func(format string, args ...any)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, target := range slices.SortedFunc(maps.Keys(s.watches), func(a, b Target) int { return cmp.Compare(a.FD, b.FD) }) {
		interest := s.watches[target].interest
		events := uint32(interest.Events | unix.EPOLLERR | unix.EPOLLHUP)
		printf("tfd: %8d events: %8x data: %16x\n", target.FD, events, binary.LittleEndian.Uint64(interest.Data[:]))
	}
}

// Targets lists the files that were added to the set as fd. They are not held.
func (s *Set) Targets(fd vfs.FD) (files []*vfs.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for target := range s.watches {
		if target.FD == fd {
			files = append(files, target.File)
		}
	}
	return files
}
