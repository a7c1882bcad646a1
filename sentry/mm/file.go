package mm

import (
	"math"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// BackWith checks that file may be mapped as req asks, and completes req.
func (req *Request) BackWith(user vfs.Caller, file *vfs.File, offset uint64) error {
	shared := req.Flags.Has(Shared)
	if shared && !file.Flags().Writable() {
		req.Forbidden |= platform.ProtWrite
	}
	if file.Location().MountFlags().Has(vfs.NoExec) {
		req.Forbidden |= platform.ProtExec
	}
	switch refused := req.Prot & req.Forbidden; {
	case offset > math.MaxInt64-uint64(Addr(req.Length).RoundUp()):
		return unix.EOVERFLOW
	case refused&platform.ProtWrite != 0 || !file.Flags().Readable():
		return unix.EACCES
	case refused != 0:
		return unix.EPERM
	}
	backing, err := file.Backing(user, shared)
	if backing != platform.Anonymous {
		req.File, req.Backing, req.Offset = file, backing, offset
	}
	return err
}

// RemapFilePages maps another part of the same file over a shared mapping, from the
// given page on, as Linux does.
func (as *AddressSpace) RemapFilePages(c Caller, fileUser vfs.Caller, addr Addr, length, page uint64) error {
	r := Range{Start: addr.RoundDown(), End: addr.RoundDown() + Addr(length).RoundDown()}
	parts, covered := as.Find(r)
	if r.End <= r.Start || !covered || page > math.MaxInt64/platform.PageSize {
		return unix.EINVAL
	}
	first := parts[0]
	unlike := func(m Mapping) bool { return m.File != first.File || m.Prot != first.Prot || m.Flags != first.Flags }
	if !first.Flags.Has(Shared) || first.File == nil || slices.ContainsFunc(parts, unlike) || !first.File.TryHold() {
		return unix.EINVAL
	}
	defer first.File.Release()
	req := Request{Addr: r.Start, Length: r.Len(), Placement: Replacing, Prot: first.Prot, Flags: first.Flags, Forbidden: ProtAll &^ first.maxProt}
	if err := req.BackWith(fileUser, first.File, page*platform.PageSize); err != nil {
		return err
	}
	_, err := as.Map(c, req)
	return err
}

// punchHole frees the part of a file that m shows.
func (as *AddressSpace) punchHole(c vfs.Caller, m Mapping) error {
	switch {
	case m.Flags.Has(Locked) || m.object == nil:
		return unix.EINVAL
	case !m.Flags.Has(Shared) || m.maxProt&platform.ProtWrite == 0:
		return unix.EACCES
	case m.File == nil:
		return unix.EOPNOTSUPP
	}
	return m.File.Allocate(c, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(m.Offset), int64(m.Len()))
}

// Sync is msync. The host keeps mappings and files coherent, so there is work
// only if the caller asks to wait for storage.
func (as *AddressSpace) Sync(c vfs.Caller, addr Addr, length uint64, wait, invalidate bool) error {
	r, ok := pages(addr, length)
	if !ok {
		return unix.ENOMEM
	}
	as.mu.RLock()
	parts, covered := as.tree.within(r)
	as.mu.RUnlock()
	for _, m := range parts {
		if invalidate && m.Flags.Has(Locked) {
			return unix.EBUSY
		}
		if wait && m.File != nil && m.Flags.Has(Shared) && m.File.TryHold() {
			err := m.File.Sync(c, true)
			m.File.Release()
			if err != nil {
				return err
			}
		}
	}
	if !covered {
		return unix.ENOMEM
	}
	return nil
}
