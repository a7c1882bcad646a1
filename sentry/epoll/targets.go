package epoll

import "github.com/redoubt-sandbox/redoubt/sentry/vfs"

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
