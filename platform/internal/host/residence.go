package host

import (
	"sync"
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
		errno = m.pid.locate(pages, nodes)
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
		case node == -int32(unix.EFAULT) && tellsZeroFromAbsent():
			states[i] = platform.PageZero
		}
	}
	return states, nil
}

func (pid PID) locate(pages []platform.Addr, nodes []int32) unix.Errno {
	_, _, errno := unix.Syscall6(unix.SYS_MOVE_PAGES, uintptr(pid), uintptr(len(pages)),
		uintptr(unsafe.Pointer(unsafe.SliceData(pages))), 0, uintptr(unsafe.Pointer(unsafe.SliceData(nodes))), 0)
	return errno
}

// tellsZeroFromAbsent is false on a host, such as Linux 6.1, that says EFAULT of an
// untouched page too. Those are by far the more common.
var tellsZeroFromAbsent = sync.OnceValue(func() bool {
	page, err := unix.MmapPtr(-1, 0, nil, platform.PageSize, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	defer func() { _ = unix.MunmapPtr(page, platform.PageSize) }()
	var node [1]int32
	return PID(0).locate([]platform.Addr{platform.Addr(uintptr(page))}, node[:]) == 0 && node[0] == -int32(unix.ENOENT)
})
