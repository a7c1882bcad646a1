package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func memoryCalls() []entry {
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
		call3(unix.SYS_MSEAL, mseal),
		call4(unix.SYS_REMAP_FILE_PAGES, remapFilePages).partial("shared memory that is not a file's returns EINVAL"),
	}
}

// protFlags is a set of unix.PROT_*.
type protFlags uint64

func (f protFlags) String() string {
	return guest.Names{
		{unix.PROT_READ, "PROT_READ"}, {unix.PROT_WRITE, "PROT_WRITE"},
		{unix.PROT_EXEC, "PROT_EXEC"}, {unix.PROT_GROWSDOWN, "PROT_GROWSDOWN"},
	}.Flags(uint64(f))
}

func (f protFlags) rights() platform.Prot { return platform.Prot(f) & mm.ProtAll }

// mapFlags is a set of unix.MAP_*.
type mapFlags uint64

// validMapFlags is what MAP_SHARED_VALIDATE accepts.
const validMapFlags mapFlags = unix.MAP_SHARED_VALIDATE | unix.MAP_FIXED | unix.MAP_ANONYMOUS | unix.MAP_32BIT |
	unix.MAP_GROWSDOWN | unix.MAP_DENYWRITE | unix.MAP_EXECUTABLE | unix.MAP_LOCKED | unix.MAP_NORESERVE |
	unix.MAP_POPULATE | unix.MAP_NONBLOCK | unix.MAP_STACK | unix.MAP_HUGETLB | unix.MAP_FIXED_NOREPLACE

func (f mapFlags) String() string {
	return guest.Names{
		{unix.MAP_SHARED_VALIDATE, "MAP_SHARED_VALIDATE"}, {unix.MAP_SHARED, "MAP_SHARED"},
		{unix.MAP_PRIVATE, "MAP_PRIVATE"}, {unix.MAP_FIXED, "MAP_FIXED"},
		{unix.MAP_ANONYMOUS, "MAP_ANONYMOUS"}, {unix.MAP_32BIT, "MAP_32BIT"},
		{unix.MAP_GROWSDOWN, "MAP_GROWSDOWN"}, {unix.MAP_DENYWRITE, "MAP_DENYWRITE"},
		{unix.MAP_LOCKED, "MAP_LOCKED"}, {unix.MAP_NORESERVE, "MAP_NORESERVE"},
		{unix.MAP_POPULATE, "MAP_POPULATE"}, {unix.MAP_STACK, "MAP_STACK"},
		{unix.MAP_HUGETLB, "MAP_HUGETLB"}, {unix.MAP_FIXED_NOREPLACE, "MAP_FIXED_NOREPLACE"},
	}.Flags(uint64(f))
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
		if err := req.BackWith(t, file, offset); err != nil {
			return 0, err
		}
	}
	start, err := t.Memory().Map(caller, req)
	if err == nil && req.Prot != 0 && (req.Flags.Has(mm.Locked) || flags&(unix.MAP_POPULATE|unix.MAP_NONBLOCK) == unix.MAP_POPULATE) {
		_ = t.Memory().Populate(caller, mm.Range{Start: start, End: start + guest.Addr(length).RoundUp()}) // Linux reports no failure either
	}
	return start, err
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
	return guest.Names{
		{unix.MREMAP_MAYMOVE, "MREMAP_MAYMOVE"}, {unix.MREMAP_FIXED, "MREMAP_FIXED"},
		{unix.MREMAP_DONTUNMAP, "MREMAP_DONTUNMAP"},
	}.Flags(uint64(f))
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

func mseal(t *kernel.Task, addr guest.Addr, length, flags uint64) (int, error) {
	if flags != 0 {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().Seal(addr, length)
}

func remapFilePages(t *kernel.Task, addr guest.Addr, length uint64, prot protFlags, page uint64) (int, error) {
	if prot != 0 {
		return 0, unix.EINVAL
	}
	return 0, t.Memory().RemapFilePages(t.MemoryCaller(), t, addr, length, page)
}
