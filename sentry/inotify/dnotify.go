package inotify

import (
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// DirectoryRequest is the argument of F_NOTIFY: a set of DN_*.
type DirectoryRequest uint32

const multishot DirectoryRequest = 1 << 31

func (r DirectoryRequest) events() (mask vfs.EventMask) {
	for i, events := range [...]vfs.EventMask{
		unix.IN_ACCESS, unix.IN_MODIFY, unix.IN_CREATE | unix.IN_MOVED_TO, unix.IN_DELETE | unix.IN_MOVED_FROM, vfs.Renamed, unix.IN_ATTRIB,
	} {
		if r&(1<<i) != 0 {
			mask |= events
		}
	}
	return mask
}

// Cancels reports whether r asks for no event.
func (r DirectoryRequest) Cancels() bool { return r&^multishot == 0 }

// A directoryWatch is what F_NOTIFY has asked of one open directory.
type directoryWatch struct {
	mu          sync.Mutex
	request     DirectoryRequest
	signal      func()
	observation *vfs.Observation
}

// WatchDirectory is F_NOTIFY. Requests add up until one cancels them all. signal
// does not block.
func WatchDirectory(c vfs.Caller, f *vfs.File, request DirectoryRequest, signal func()) error {
	w := vfs.Watcher(f, func() *directoryWatch { return &directoryWatch{} })
	if request.Cancels() {
		w.FileReleased(f)
		return nil
	}
	if !f.Location().Type().IsDir() {
		return unix.ENOTDIR
	}
	observation, err := f.Location().Observe(c, w)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	request |= w.request
	w.cancel()
	w.request, w.signal, w.observation = request, signal, observation
	return nil
}

func (w *directoryWatch) cancel() {
	if w.observation != nil {
		w.observation.Cancel()
	}
	w.request, w.observation = 0, nil
}

// Observe implements vfs.Observer.
func (w *directoryWatch) Observe(e vfs.Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.Mask&w.request.events() == 0 {
		return
	}
	if w.signal(); w.request&multishot == 0 {
		w.cancel()
	}
}

// FileReleased implements vfs.ReleaseWatcher.
func (w *directoryWatch) FileReleased(*vfs.File) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.cancel()
}
