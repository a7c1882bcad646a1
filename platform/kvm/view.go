package kvm

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A view is a host mapping, in the Sentry, of a file or of shared anonymous
// memory. The view behind a private mapping is read-only: the host copies nothing.
// When a file shrinks, the host takes its pages away from the machine too.
type view struct {
	extent
	origin   uint64 // where it starts in its file
	writable bool
	key      viewKey // zero unless the view is in viewPool.whole
	users    atomic.Int64

	anonymous *anonymous // nil for a file
}

// An extent is part of the window.
type extent struct{ start, size uint64 }

func (e extent) end() uint64 { return e.start + e.size }

// A viewKey stands for an open file. An inode number alone will not do: on
// overlayfs, descriptors from before and after a copy-up have the same.
type viewKey struct {
	fd            platform.HostFD
	device, inode uint64
	changed       unix.Timespec
}

const (
	// windowSize bounds the sum of all views. Only the banks of it that guest code
	// touches take up the machine's addresses, of which there are fewer.
	windowSize = 16 << 40

	// largestWhole is the size up to which private mappings of a file share one view.
	largestWhole = 1 << 30
)

// A viewPool keeps views in one window of host addresses, so that no bank holds
// anything else of the Sentry's.
type viewPool struct {
	slots  *slots
	window unsafe.Pointer

	anonymousPages atomic.Int64

	mu         sync.Mutex
	gaps       []extent // in order
	room       int      // for more views
	whole      map[viewKey]*view
	banks      map[uint64]physical // by their start in the window
	spareBanks []physical
	fresh, end physical
}

func newViewPool(s *slots, start, end physical) (*viewPool, error) {
	window, err := reserve(nil, windowSize)
	return &viewPool{
		slots: s, window: window, gaps: []extent{{0, windowSize}}, fresh: start, end: end,
		whole: map[viewKey]*view{}, banks: map[uint64]physical{},
		// A view and the gap after it are two host mappings. A quarter is left for Go's
		// runtime, which dies if it is refused one.
		room: host.MaxMappings(host.UsualMappings) / 8 * 3,
	}, err
}

// open returns a view with one more user, and where in it the mapping starts.
func (p *viewPool) open(m platform.Mapping) (v *view, offset uint64, err error) {
	if !m.Shared {
		return p.openPrivate(m)
	}
	flags := unix.MAP_SHARED
	if m.FD == platform.Anonymous {
		flags, m.Offset = flags|unix.MAP_ANONYMOUS, 0
	}
	if m.NoReserve {
		flags |= unix.MAP_NORESERVE
	}
	v, err = p.mapFile(m.FD, m.Offset, m.Len(), unix.PROT_READ|unix.PROT_WRITE, flags)
	if (errors.Is(err, unix.EACCES) || errors.Is(err, unix.EPERM)) && m.Prot&platform.ProtWrite == 0 {
		v, err = p.mapFile(m.FD, m.Offset, m.Len(), unix.PROT_READ, flags)
	}
	if err == nil && m.FD == platform.Anonymous {
		v.anonymous = &anonymous{total: &p.anonymousPages, views: 1, used: map[uint64]uint64{}}
	}
	return v, 0, err
}

// openPrivate lets all processes that run a program or a library share one view of it.
func (p *viewPool) openPrivate(m platform.Mapping) (v *view, offset uint64, err error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(m.FD), &stat); err != nil {
		return nil, 0, err
	}
	size := uint64(platform.Addr(stat.Size).RoundUp())
	if size > largestWhole || m.Offset > size || m.Len() > size-m.Offset {
		v, err = p.mapFile(m.FD, m.Offset, m.Len(), unix.PROT_READ, unix.MAP_PRIVATE)
		return v, 0, err
	}
	key := viewKey{m.FD, stat.Dev, stat.Ino, stat.Ctim}
	p.mu.Lock()
	if v = p.whole[key]; v != nil && v.size == size {
		v.hold()
		p.mu.Unlock()
		return v, m.Offset, nil
	}
	p.mu.Unlock()
	if v, err = p.mapFile(m.FD, 0, size, unix.PROT_READ, unix.MAP_PRIVATE); err != nil {
		return nil, 0, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	v.key, p.whole[key] = key, v
	return v, m.Offset, nil
}

func (p *viewPool) mapFile(fd platform.HostFD, offset, size uint64, prot, flags int) (*view, error) {
	return p.place(&view{origin: offset, writable: prot&unix.PROT_WRITE != 0}, size, func() (unsafe.Pointer, error) {
		return unix.MmapPtr(int(fd), int64(offset), nil, uintptr(size), prot, flags)
	}, size)
}

// widen returns a new view of size bytes, from offset in v on.
func (p *viewPool) widen(v *view, offset, size uint64) (*view, error) {
	return p.place(&view{origin: v.origin + offset, writable: v.writable, anonymous: v.anonymous}, size, func() (unsafe.Pointer, error) {
		// This leaves the old page mapped, and it has no private contents to lose.
		first := unsafe.Add(p.window, v.start+offset)
		return unix.MremapPtr(first, pageSize, nil, pageSize, unix.MREMAP_MAYMOVE|unix.MREMAP_DONTUNMAP)
	}, pageSize)
}

// place makes v a view of a new mapping, which is madeSize bytes long. It is made
// elsewhere and moved in, since a refused mmap would leave a hole in the window.
func (p *viewPool) place(v *view, size uint64, makeMapping func() (unsafe.Pointer, error), madeSize uint64) (*view, error) {
	if !p.allot(v, size) {
		return nil, unix.ENOMEM
	}
	v.hold()
	v.anonymous.addViews(1)
	made, err := makeMapping()
	if err == nil {
		_, err = unix.MremapPtr(made, uintptr(madeSize), unsafe.Add(p.window, v.start), uintptr(size), unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED)
		if err != nil {
			_ = unix.MunmapPtr(made, uintptr(madeSize))
		}
	}
	if err != nil {
		p.release(v)
		return nil, err
	}
	return v, nil
}

func (p *viewPool) allot(v *view, size uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.gaps, func(gap extent) bool { return gap.size >= size })
	if i < 0 || p.room == 0 {
		return false
	}
	p.room--
	v.extent = extent{p.gaps[i].start, size}
	if p.gaps[i] = (extent{v.end(), p.gaps[i].size - size}); p.gaps[i].size == 0 {
		p.gaps = slices.Delete(p.gaps, i, i+1)
	}
	return true
}

// hold adds a user, on behalf of one that exists. A nil view needs none.
func (v *view) hold() {
	if v != nil {
		v.users.Add(1)
	}
}

// release removes a user, whose entries no longer point into the view.
func (p *viewPool) release(v *view) {
	if v == nil {
		return
	}
	p.mu.Lock()
	unused := v.users.Add(-1) == 0
	if unused && p.whole[v.key] == v {
		delete(p.whole, v.key)
	}
	p.mu.Unlock()
	if !unused {
		return
	}
	v.anonymous.addViews(-1)
	if _, err := reserve(unsafe.Add(p.window, v.start), v.size); err == nil {
		p.reclaim(v.extent)
	}
}

// reclaim makes an extent part of a gap.
func (p *viewPool) reclaim(e extent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.room++
	i, _ := slices.BinarySearchFunc(p.gaps, e, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	p.gaps = slices.Insert(p.gaps, i, e)
	for _, first := range []int{i, i - 1} {
		if first >= 0 && first+1 < len(p.gaps) && p.gaps[first].end() == p.gaps[first+1].start {
			p.gaps[first].size += p.gaps[first+1].size
			p.gaps = slices.Delete(p.gaps, first+1, first+2)
		}
	}
}

// locate returns where the machine sees an offset in a view. What follows is
// contiguous to the end of the bank.
func (p *viewPool) locate(v *view, offset uint64) (physical, error) {
	start, within := (v.start+offset)&^(bankSize-1), physical(v.start+offset)%bankSize
	p.mu.Lock()
	defer p.mu.Unlock()
	if bank, ok := p.banks[start]; ok {
		return bank + within, nil
	}
	if len(p.spareBanks) == 0 && p.fresh < p.end {
		p.spareBanks, p.fresh = append(p.spareBanks, p.fresh), p.fresh+bankSize
	} else if len(p.spareBanks) == 0 {
		p.removeEmptyBanks()
	}
	if len(p.spareBanks) == 0 || p.slots.set(p.spareBanks[0], unsafe.Add(p.window, start), bankSize, 0) != nil {
		return 0, unix.ENOMEM
	}
	p.banks[start], p.spareBanks = p.spareBanks[0], p.spareBanks[1:]
	return p.banks[start] + within, nil
}

// removeEmptyBanks is a last resort, as KVM then forgets every translation.
func (p *viewPool) removeEmptyBanks() {
	for _, gap := range p.gaps {
		for start := (gap.start + bankSize - 1) &^ (bankSize - 1); start+bankSize <= gap.end(); start += bankSize {
			if bank, ok := p.banks[start]; ok && p.slots.set(bank, nil, 0, 0) == nil {
				delete(p.banks, start)
				p.spareBanks = append(p.spareBanks, bank)
			}
		}
	}
}

// fetch returns a page of a view, once the host has it in memory. The error is
// unix.EFAULT where Linux would raise SIGBUS. The page may go again at any moment.
func (p *viewPool) fetch(v *view, offset uint64, write bool) ([]byte, error) {
	page, advice := unsafe.Slice((*byte)(unsafe.Add(p.window, v.start+offset)), pageSize), unix.MADV_POPULATE_READ
	if write {
		advice = unix.MADV_POPULATE_WRITE
	}
	if unix.Madvise(page, advice) != nil {
		return nil, unix.EFAULT
	}
	if v.anonymous != nil {
		v.anonymous.use(v.origin+offset, pageBit(v.origin+offset))
	}
	return page, nil
}
