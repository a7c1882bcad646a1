package unixsock

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// maxInFlight bounds a sandbox's descriptors in flight, whatever its users' limits.
const maxInFlight = 16384

// rights is the files of one SCM_RIGHTS message.
type rights struct {
	files    []*vfs.File
	user     auth.UID
	receiver *Socket
}

// A flight is all the descriptors that have been sent and not received. A file
// that has no references but these can gain one only under mu.
type flight struct {
	mu      sync.Mutex
	total   int
	perUser map[auth.UID]int
	// withSockets is the messages that carry Unix sockets, and so may form cycles.
	withSockets map[*rights]struct{}
	collecting  bool
}

// launch takes references to files on behalf of a message for receiver.
func (f *flight) launch(t *kernel.Task, files []*vfs.File, receiver *Socket) (*rights, error) {
	r := &rights{files: slices.Clone(files), user: t.Credentials().RealUID, receiver: receiver}
	limit := t.Process().Limit(unix.RLIMIT_NOFILE).Cur
	if who := t.Credentials(); who.Can(unix.CAP_SYS_RESOURCE) || who.Can(unix.CAP_SYS_ADMIN) {
		limit = maxInFlight
	}
	if !f.admit(r, limit) {
		if f.collect(); !f.admit(r, limit) {
			return nil, unix.ETOOMANYREFS
		}
	}
	return r, nil
}

func (f *flight) admit(r *rights, userLimit uint64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.total+len(r.files) > maxInFlight || uint64(f.perUser[r.user]) > userLimit {
		return false
	}
	if f.perUser == nil {
		f.perUser, f.withSockets = map[auth.UID]int{}, map[*rights]struct{}{}
	}
	f.total += len(r.files)
	f.perUser[r.user] += len(r.files)
	for _, file := range r.files {
		file.Hold()
		if _, ok := file.Ops().(*Socket); ok {
			f.withSockets[r] = struct{}{}
		}
	}
	return true
}

// land ends the flight of r, which may be nil, and hands over its references.
func (f *flight) land(r *rights) []*vfs.File {
	if r == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.total -= len(r.files)
	if f.perUser[r.user] -= len(r.files); f.perUser[r.user] == 0 {
		delete(f.perUser, r.user)
	}
	delete(f.withSockets, r)
	return r.files
}

// peek returns new references to the files of r, which may be nil.
func (f *flight) peek(r *rights) []*vfs.File {
	if r == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, file := range r.files {
		file.Hold()
	}
	return slices.Clone(r.files)
}

// collect closes the sockets that only other such sockets hold. As on Linux, it
// runs when any Unix socket closes and when a limit is reached.
func (f *flight) collect() {
	f.mu.Lock()
	if len(f.withSockets) == 0 || f.collecting {
		f.mu.Unlock()
		return
	}
	f.collecting = true // the closes below need not start again
	garbage := f.unreachable()
	f.mu.Unlock()
	for s := range garbage {
		s.purge()
	}
	f.mu.Lock()
	f.collecting = false
	f.mu.Unlock()
}

// unreachable returns the sockets in flight that no task can ever receive. The
// caller holds mu.
func (f *flight) unreachable() map[*Socket]struct{} {
	inFlight := map[*vfs.File]int{}
	carries := map[*Socket][]*Socket{}
	for r := range f.withSockets {
		holder := r.receiver
		if listener := holder.listener.Load(); listener != nil {
			holder = listener
		}
		for _, file := range r.files {
			if s, ok := file.Ops().(*Socket); ok {
				inFlight[file]++
				carries[holder] = append(carries[holder], s)
			}
		}
	}
	garbage := map[*Socket]struct{}{}
	for file, count := range inFlight {
		if file.References() == count {
			garbage[file.Ops().(*Socket)] = struct{}{}
		}
	}
	var reached []*Socket
	for holder := range carries {
		if _, suspect := garbage[holder]; !suspect {
			reached = append(reached, holder)
		}
	}
	for i := 0; i < len(reached); i++ {
		for _, s := range carries[reached[i]] {
			if _, suspect := garbage[s]; suspect {
				delete(garbage, s)
				reached = append(reached, s)
			}
		}
	}
	return garbage
}
