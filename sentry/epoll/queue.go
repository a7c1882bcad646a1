package epoll

// A set's queue holds every watch that may be ready. Anyone may add to it, but
// only the holder of Set.mu removes from it. A watch leaves the queue before its
// file is asked, so that a notification in between is not lost.

// queued returns the number of candidates.
func (s *Set) queued() int {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	return s.candidates
}

// enqueue adds w at the back, unless it is there already.
func (s *Set) enqueue(w *watch) {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	s.insert(w, s.last, nil)
}

// putBack undoes pop.
func (s *Set) putBack(w *watch) {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	s.insert(w, nil, s.first)
}

// pop removes the first candidate. There is one.
func (s *Set) pop() *watch {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	w := s.first
	s.extract(w)
	return w
}

// dequeue removes w if it is queued.
func (s *Set) dequeue(w *watch) {
	s.queueMu.Lock()
	defer s.queueMu.Unlock()
	if w.queued {
		s.extract(w)
	}
}

func (s *Set) insert(w, prev, next *watch) {
	if w.queued {
		return
	}
	w.queued, w.prev, w.next = true, prev, next
	*s.after(prev), *s.before(next) = w, w
	s.candidates++
}

func (s *Set) extract(w *watch) {
	*s.after(w.prev), *s.before(w.next) = w.next, w.prev
	w.queued, w.prev, w.next = false, nil, nil
	s.candidates--
}

// after returns the link to the watch behind w, where nil is the front.
func (s *Set) after(w *watch) **watch {
	if w == nil {
		return &s.first
	}
	return &w.next
}

// before returns the link to the watch ahead of w, where nil is the back.
func (s *Set) before(w *watch) **watch {
	if w == nil {
		return &s.last
	}
	return &w.prev
}
