package host

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// PageStates implements platform.Inspector. Without a list of nodes, move_pages
// moves nothing and says where each page is. Unlike a stub's pagemap, it needs
// no path opened.
func (m *Memory) PageStates(pages []platform.Addr) ([]platform.PageState, error) {
	nodes := make([]int32, len(pages))
	m.mu.RLock()
	errno := unix.ESRCH
	if m.pid != 0 {
		_, _, errno = unix.Syscall6(unix.SYS_MOVE_PAGES, uintptr(m.pid), uintptr(len(pages)),
			uintptr(unsafe.Pointer(unsafe.SliceData(pages))), 0, uintptr(unsafe.Pointer(unsafe.SliceData(nodes))), 0)
	}
	m.mu.RUnlock()
	if errno != 0 {
		return nil, unix.ENOSYS
	}
	states := make([]platform.PageState, len(pages))
	for i, node := range nodes {
		switch {
		case node >= 0:
			states[i] = platform.PageResident
		case node == -int32(unix.EFAULT):
			states[i] = platform.PageZero
		}
	}
	return states, nil
}
