package syscalls

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func memoryCalls() []entry {
	const notPinned = "pages are faulted in and counted, but a host with swap may still page them out"
	const noKeys = "there is no key to allocate, as on a processor that has none"
	return []entry{
		call6(unix.SYS_MMAP, mmap).partial("MAP_HUGETLB returns ENOMEM"),
		call2(unix.SYS_MUNMAP, munmap),
		call3(unix.SYS_MPROTECT, mprotect),
		call5(unix.SYS_MREMAP, mremap).partial("MREMAP_DONTUNMAP returns EINVAL unless the memory is private and anonymous"),
		call1(unix.SYS_BRK, brk),
		call3(unix.SYS_MADVISE, madvise).partial("advice about paging is ignored, except on systrap and ptrace that about huge pages in private anonymous memory; merging, poisoning and guards return EINVAL; " +
			"MADV_REMOVE of anonymous memory returns EOPNOTSUPP"),
		call3(unix.SYS_MSYNC, msync),
		call3(unix.SYS_MINCORE, mincore).partial("a file's page counts only once this process has touched it; ENOSYS on a host without move_pages"),
		call2(unix.SYS_MLOCK, mlock).partial(notPinned),
		call3(unix.SYS_MLOCK2, mlock2).partial(notPinned),
		call2(unix.SYS_MUNLOCK, munlock),
		call1(unix.SYS_MLOCKALL, mlockall).partial(notPinned + "; MCL_FUTURE faults nothing in, and MCL_CURRENT leaves the first stack out"),
		call0(unix.SYS_MUNLOCKALL, munlockall),
		call3(unix.SYS_MSEAL, mseal),
		call4(unix.SYS_REMAP_FILE_PAGES, remapFilePages).partial("shared memory that is not a file's returns EINVAL"),
		call4(unix.SYS_PKEY_MPROTECT, pkeyMprotect).partial(noKeys),
		call2(unix.SYS_PKEY_ALLOC, pkeyAlloc).partial(noKeys),
		call1(unix.SYS_PKEY_FREE, pkeyFree).partial(noKeys),
	}
}

// protFlags is a set of unix.PROT_*.
type protFlags uint64

func (f protFlags) String() string {
	return guest.FormatFlags(uint64(f), []guest.Flag{
		{Bits: unix.PROT_READ, Name: "PROT_READ"}, {Bits: unix.PROT_WRITE, Name: "PROT_WRITE"},
		{Bits: unix.PROT_EXEC, Name: "PROT_EXEC"}, {Bits: unix.PROT_GROWSDOWN, Name: "PROT_GROWSDOWN"},
	})
}

func (f protFlags) rights() platform.Prot { return platform.Prot(f) & mm.ProtAll }

// mapFlags is a set of unix.MAP_*.
type mapFlags uint64

// validMapFlags is what MAP_SHARED_VALIDATE accepts.
const validMapFlags mapFlags = unix.MAP_SHARED_VALIDATE | unix.MAP_FIXED | unix.MAP_ANONYMOUS | unix.MAP_32BIT |
	unix.MAP_GROWSDOWN | unix.MAP_DENYWRITE | unix.MAP_EXECUTABLE | unix.MAP_LOCKED | unix.MAP_NORESERVE |
	unix.MAP_POPULATE | unix.MAP_NONBLOCK | unix.MAP_STACK | unix.MAP_HUGETLB | unix.MAP_FIXED_NOREPLACE

func (f mapFlags) String() string {
	return guest.FormatFlags(uint64(f), []guest.Flag{
		{Bits: unix.MAP_SHARED_VALIDATE, Name: "MAP_SHARED_VALIDATE"}, {Bits: unix.MAP_SHARED, Name: "MAP_SHARED"},
		{Bits: unix.MAP_PRIVATE, Name: "MAP_PRIVATE"}, {Bits: unix.MAP_FIXED, Name: "MAP_FIXED"},
		{Bits: unix.MAP_ANONYMOUS, Name: "MAP_ANONYMOUS"}, {Bits: unix.MAP_32BIT, Name: "MAP_32BIT"},
		{Bits: unix.MAP_GROWSDOWN, Name: "MAP_GROWSDOWN"}, {Bits: unix.MAP_DENYWRITE, Name: "MAP_DENYWRITE"},
		{Bits: unix.MAP_LOCKED, Name: "MAP_LOCKED"}, {Bits: unix.MAP_NORESERVE, Name: "MAP_NORESERVE"},
		{Bits: unix.MAP_POPULATE, Name: "MAP_POPULATE"}, {Bits: unix.MAP_STACK, Name: "MAP_STACK"},
		{Bits: unix.MAP_HUGETLB, Name: "MAP_HUGETLB"}, {Bits: unix.MAP_FIXED_NOREPLACE, Name: "MAP_FIXED_NOREPLACE"},
	})
}

func (f mapFlags) placement() mm.Placement {
	switch {
	case f&unix.MAP_FIXED_NOREPLACE != 0:
		return mm.Exactly
	case f&unix.MAP_FIXED != 0:
		return mm.Replacing
	case f&unix.MAP_32BIT != 0:
		return mm.Low
	}
	return mm.Anywhere
}

// properties checks the flags against each other, and translates them.
func (f mapFlags) properties() (mm.Flags, error) {
	var p mm.Flags
	anonymous := f&unix.MAP_ANONYMOUS != 0
	switch kind := f & unix.MAP_TYPE; {
	case kind == unix.MAP_SHARED_VALIDATE && !anonymous && f&^validMapFlags != 0:
		return 0, unix.EOPNOTSUPP
	case kind == unix.MAP_SHARED, kind == unix.MAP_SHARED_VALIDATE && !anonymous:
		p |= mm.Shared
	case kind != unix.MAP_PRIVATE:
		return 0, unix.EINVAL
	}
	switch {
	case f&unix.MAP_HUGETLB != 0 && anonymous:
		return 0, unix.ENOMEM // as on a host that has set no huge pages aside
	case f&unix.MAP_HUGETLB != 0, f&unix.MAP_GROWSDOWN != 0 && (!anonymous || p.Has(mm.Shared)):
		return 0, unix.EINVAL
	}
	if f&unix.MAP_GROWSDOWN != 0 {
		p |= mm.GrowsDown
	}
	if f&unix.MAP_NORESERVE != 0 {
		p |= mm.NoReserve
	}
	if f&unix.MAP_LOCKED != 0 {
		p |= mm.Locked
	}
	return p, nil
}

func mmap(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags, flags mapFlags, fd vfs.FD, offset uint64) (guest.Addr, error) {
	if offset%platform.PageSize != 0 {
		return 0, unix.EINVAL
	}
	var file *vfs.File
	var err error
	if flags&unix.MAP_ANONYMOUS == 0 {
		if file, err = t.Files().Get(fd); err != nil {
			return 0, err
		}
		defer file.Release()
	}
	req := mm.Request{Addr: addr, Length: length, Placement: flags.placement(), Prot: prot.rights()}
	if req.Flags, err = flags.properties(); err != nil {
		return 0, err
	}
	caller := t.MemoryCaller()
	switch {
	case length == 0:
		return 0, unix.EINVAL
	case length > platform.MaxSegmentBase:
		return 0, unix.ENOMEM
	case req.Flags.Has(mm.Locked) && caller.MaxLocked == 0:
		return 0, unix.EPERM
	}
	if file != nil {
		if err := backWithFile(t, &req, file, offset); err != nil {
			return 0, err
		}
	}
	start, err := t.Memory().Map(caller, req)
	if err == nil && req.Prot != 0 && (req.Flags.Has(mm.Locked) || flags&(unix.MAP_POPULATE|unix.MAP_NONBLOCK) == unix.MAP_POPULATE) {
		_ = t.Memory().Populate(caller, mm.Range{Start: start, End: start + guest.Addr(length).RoundUp()}) // Linux reports no failure either
	}
	return start, err
}

// backWithFile checks that file may be mapped as req asks, and completes req.
func backWithFile(t *kernel.Task, req *mm.Request, file *vfs.File, offset uint64) error {
	shared := req.Flags.Has(mm.Shared)
	if shared && !file.Flags().Writable() {
		req.Forbidden |= platform.ProtWrite
	}
	if file.Location().MountFlags().Has(vfs.NoExec) {
		req.Forbidden |= platform.ProtExec
	}
	switch refused := req.Prot & req.Forbidden; {
	case offset > math.MaxInt64-uint64(guest.Addr(req.Length).RoundUp()):
		return unix.EOVERFLOW
	case refused&platform.ProtWrite != 0 || !file.Flags().Readable():
		return unix.EACCES
	case refused != 0:
		return unix.EPERM
	}
	backing, err := file.Backing(t, shared)
	if backing != platform.Anonymous {
		req.File, req.Backing, req.Offset = file, backing, offset
	}
	return err
}

func munmap(t *kernel.Task, addr guest.Addr, length uint64) (int, error) {
	return 0, t.Memory().Unmap(t.MemoryCaller(), addr, length)
}

func mprotect(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags) (int, error) {
	const protSem = 8 // means nothing on x86
	if prot&^(protFlags(mm.ProtAll)|protSem|unix.PROT_GROWSDOWN) != 0 {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().Protect(t.MemoryCaller(), addr, length, prot.rights(), prot&unix.PROT_GROWSDOWN != 0)
}

// remapFlags is a set of unix.MREMAP_*.
type remapFlags uint64

func (f remapFlags) String() string {
	return guest.FormatFlags(uint64(f), []guest.Flag{
		{Bits: unix.MREMAP_MAYMOVE, Name: "MREMAP_MAYMOVE"}, {Bits: unix.MREMAP_FIXED, Name: "MREMAP_FIXED"},
		{Bits: unix.MREMAP_DONTUNMAP, Name: "MREMAP_DONTUNMAP"},
	})
}

func mremap(t *kernel.Task, from guest.Addr, oldLength, newLength uint64, flags remapFlags, to guest.Addr) (guest.Addr, error) {
	if flags&^(unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED|unix.MREMAP_DONTUNMAP) != 0 {
		return 0, unix.EINVAL
	}
	return t.Memory().Remap(t.MemoryCaller(), mm.Move{
		From: from, To: to, OldLength: oldLength, NewLength: newLength,
		MayMove: flags&unix.MREMAP_MAYMOVE != 0, Fixed: flags&unix.MREMAP_FIXED != 0, KeepOld: flags&unix.MREMAP_DONTUNMAP != 0,
	})
}

func brk(t *kernel.Task, addr guest.Addr) (guest.Addr, error) {
	return t.Memory().SetBreak(t.MemoryCaller(), addr), nil
}

func madvise(t *kernel.Task, addr guest.Addr, length uint64, advice mm.Advice) (int, error) {
	return 0, t.Memory().Advise(t.MemoryCaller(), t, addr, length, advice)
}

// msyncFlags is a set of unix.MS_ASYNC, unix.MS_SYNC and unix.MS_INVALIDATE.
type msyncFlags uint32

func msync(t *kernel.Task, addr guest.Addr, length uint64, flags msyncFlags) (int, error) {
	const both = unix.MS_ASYNC | unix.MS_SYNC
	if flags&^(both|unix.MS_INVALIDATE) != 0 || flags&both == both || !addr.Aligned() {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().Sync(t, addr, length, flags&unix.MS_SYNC != 0, flags&unix.MS_INVALIDATE != 0)
}

func mincore(t *kernel.Task, addr guest.Addr, length uint64, out guest.Ptr[byte]) (int, error) {
	if !addr.Aligned() {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().InCore(t.MemoryCaller(), addr, length, func(vector []byte) error {
		err := out.StoreSlice(t, vector)
		out = out.Index(len(vector))
		return err
	})
}

// mlockFlags is MLOCK_ONFAULT for mlock2, and a set of unix.MCL_* for mlockall.
type mlockFlags uint32

func locking(onFault bool) mm.Locking {
	if onFault {
		return mm.LockOnFault
	}
	return mm.LockNow
}

func mlock(t *kernel.Task, addr guest.Addr, length uint64) (int, error) {
	return mlock2(t, addr, length, 0)
}

func mlock2(t *kernel.Task, addr guest.Addr, length uint64, flags mlockFlags) (int, error) {
	const onFault = 1
	caller := t.MemoryCaller()
	switch {
	case flags&^onFault != 0:
		return 0, unix.EINVAL
	case caller.MaxLocked == 0:
		return 0, unix.EPERM
	}
	return 0, t.Memory().Lock(caller, addr, length, locking(flags == onFault))
}

func munlock(t *kernel.Task, addr guest.Addr, length uint64) (int, error) {
	return 0, t.Memory().Lock(t.MemoryCaller(), addr, length, mm.Unlock)
}

func mlockall(t *kernel.Task, flags mlockFlags) (int, error) {
	const which = unix.MCL_CURRENT | unix.MCL_FUTURE
	caller := t.MemoryCaller()
	switch {
	case flags&which == 0 || flags&^(which|unix.MCL_ONFAULT) != 0:
		return 0, unix.EINVAL
	case caller.MaxLocked == 0:
		return 0, unix.EPERM
	}
	return 0, t.Memory().LockAll(caller, locking(flags&unix.MCL_ONFAULT != 0), flags&unix.MCL_CURRENT != 0, flags&unix.MCL_FUTURE != 0)
}

func munlockall(t *kernel.Task) (int, error) {
	return 0, t.Memory().LockAll(t.MemoryCaller(), mm.Unlock, true, false)
}

func mseal(t *kernel.Task, addr guest.Addr, length, flags uint64) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().Seal(addr, length)
}

// remapFilePages maps another part of the same file over the range, as Linux does.
func remapFilePages(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags, page uint64) (int, error) {
	r := mm.Range{Start: addr.RoundDown(), End: addr.RoundDown() + guest.Addr(length).RoundDown()}
	parts, covered := t.Memory().Find(r)
	if prot != 0 || r.End <= r.Start || !covered || page > math.MaxInt64/platform.PageSize {
		return 0, unix.EINVAL
	}
	first := parts[0]
	unlike := func(m mm.Mapping) bool { return m.File != first.File || m.Prot != first.Prot || m.Flags != first.Flags }
	if !first.Flags.Has(mm.Shared) || first.File == nil || slices.ContainsFunc(parts, unlike) || !first.File.TryHold() {
		return 0, unix.EINVAL
	}
	defer first.File.Release()
	req := mm.Request{Addr: r.Start, Length: r.Len(), Placement: mm.Replacing, Prot: first.Prot, Flags: first.Flags, Forbidden: first.Forbidden()}
	if err := backWithFile(t, &req, first.File, page*platform.PageSize); err != nil {
		return 0, err
	}
	_, err := t.Memory().Map(t.MemoryCaller(), req)
	return 0, err
}

// A protectionKey is -1 for none.
type protectionKey int32

func pkeyMprotect(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags, key protectionKey) (int, error) {
	if key != -1 && length != 0 {
		return 0, unix.EINVAL
	}
	return mprotect(t, addr, length, prot)
}

func pkeyAlloc(_ *kernel.Task, flags, rights uint64) (protectionKey, error) {
	const disableAccessAndWrite = 3
	if flags != 0 || rights&^disableAccessAndWrite != 0 {
		return 0, unix.EINVAL
	}
	return 0, unix.ENOSPC
}

func pkeyFree(*kernel.Task, protectionKey) (int, error) { return 0, unix.EINVAL }
