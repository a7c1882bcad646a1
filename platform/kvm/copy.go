package kvm

import (
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
)

var zeroPage [pageSize]byte

// access calls use with the page that holds addr, if the Sentry may read or write
// it. Unless the page is to be kept, it makes an entry only for a private write.
// The caller holds the lock.
func (as *space) access(addr platform.Addr, write, keep bool, use func(page []byte)) error {
	r, ok := as.regions.at(addr)
	need, marks := platform.ProtRead|platform.ProtWrite, accessed
	if write {
		need, marks = platform.ProtWrite, accessed|dirty
	}
	if !ok || as.dead || addr >= guestMemory.End || r.prot&need == 0 {
		return unix.EFAULT
	}
	addr = addr.RoundDown()
	e := as.tables.find(addr, 0)
	if keep || write && !r.shared {
		var err error
		if e, err = as.provide(r, addr, write); err != nil {
			return unix.EFAULT
		}
	}
	var found entry
	if e != nil && e.load() != 0 {
		found = e.load()
	}
	err := as.withPage(r, addr, found, write, use)
	if err == nil && found != 0 && !found.has(marks) {
		e.set(marks)
	}
	return err
}

// withPage calls use with the page that e shows, or for an empty e would.
func (as *space) withPage(r region, addr platform.Addr, e entry, write bool, use func(page []byte)) error {
	switch {
	case e.has(private):
		use(as.m.frames.bytes(e.page()))
		return nil
	case r.view == nil:
		use(zeroPage[:])
		return nil
	}
	// With the page fetched, use does not wait for a disk where Go cannot tell.
	page, err := as.m.views.fetch(r.view, r.offsetOf(addr), write)
	if err != nil {
		return err
	}
	return survive(func() { use(page) })
}

// survive returns unix.EFAULT if use touches memory that the host has taken away.
func survive(use func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		failure := recover()
		if _, isFault := failure.(interface{ Addr() uintptr }); isFault {
			err = unix.EFAULT
		} else if failure != nil {
			panic(failure)
		}
	}()
	use()
	return nil
}

func word(page []byte, offset platform.Addr) *uint32 { return (*uint32)(unsafe.Pointer(&page[offset])) }

// touch writes to a page without changing it.
func touch(page []byte) { atomic.AddUint32(word(page, 0), 0) }

func (as *space) Read(addr platform.Addr, dst []byte) (int, error) {
	if system := &as.m.system; system.vdso.Contains(addr) {
		n := copy(dst, system.vdsoCode[addr-system.vdso.Start:])
		if n < len(dst) {
			return n, unix.EFAULT
		}
		return n, nil
	}
	return as.transfer(addr, dst, false)
}

func (as *space) Write(addr platform.Addr, src []byte) (int, error) {
	return as.transfer(addr, src, true)
}

func (as *space) transfer(addr platform.Addr, buffer []byte, write bool) (done int, err error) {
	for done < len(buffer) && err == nil {
		as.m.makeRoom()
		at := addr + platform.Addr(done)
		as.mu.Lock()
		err = as.access(at, write, false, func(page []byte) {
			if write {
				done += copy(page[at%pageSize:], buffer[done:])
			} else {
				done += copy(buffer[done:], page[at%pageSize:])
			}
		})
		as.mu.Unlock()
	}
	return done, err
}

func (as *space) CompareAndSwap(_ platform.Thread, addr platform.Addr, old, next uint32) (found uint32, err error) {
	if addr%4 != 0 {
		return 0, unix.EFAULT
	}
	as.mu.Lock()
	defer as.mu.Unlock()
	err = as.access(addr, true, false, func(page []byte) {
		w := word(page, addr%pageSize)
		for found = atomic.LoadUint32(w); found == old && !atomic.CompareAndSwapUint32(w, old, next); {
			found = atomic.LoadUint32(w)
		}
	})
	return found, err
}
