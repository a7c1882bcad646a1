package ipc

import (
	"fmt"
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The flags of shmget and shmat.
const (
	flagHugePages Flags = 0o4000
	flagReadOnly  Flags = 0o10000
	flagRound     Flags = 0o20000
	flagRemap     Flags = 0o40000
	flagExecute   Flags = 0o100000
)

// The states that a segment's mode shows.
const (
	modeRemoved vfs.Mode = 0o1000
	modeLocked  vfs.Mode = 0o2000
)

// SegmentStatus is struct shmid64_ds.
type SegmentStatus struct {
	Permissions
	Size                        uint64
	Attached, Detached, Changed int64
	Creator, Last               kernel.PID
	Attachments                 uint64

	// Resident, in bytes, is for /proc. The guest's structure has zeros here.
	Resident uint64
	_        uint64
}

type segment struct {
	object
	name   string
	size   uint64
	inode  vfs.Inode
	opened vfs.FileOps // keeps the contents

	attached, detached int64
	creator, last      *kernel.ID
	attachments        map[*attachment]struct{}

	creators *exitList
	orphaned bool // they have gone
}

func pagesIn(size uint64) uint64 { return uint64(guest.Addr(size).RoundUp()) / platform.PageSize }

func (s *segment) status(t *kernel.Task) SegmentStatus {
	stat, _ := s.inode.Stat(t) // a file in memory always answers
	status := SegmentStatus{
		Permissions: s.seenBy(t), Size: s.size, Attached: s.attached, Detached: s.detached, Changed: s.changed,
		Creator: t.PIDOf(s.creator), Last: t.PIDOf(s.last), Resident: uint64(stat.Blocks) * 512,
	}
	for a := range s.attachments {
		status.Attachments += uint64(a.file.References())
	}
	return status
}

// GetSegment is shmget.
func (ns *Namespace) GetSegment(t *kernel.Task, key Key, size uint64, flags Flags) (ID, error) {
	return ns.segments.get(ns, t, key, flags, func(s *segment) bool { return size <= s.size }, func() (*segment, error) {
		switch {
		case size == 0, size > ns.limits[SegmentSize], size > math.MaxInt64-platform.PageSize:
			return nil, unix.EINVAL
		case ns.segmentPages+pagesIn(size) > ns.limits[SegmentPages], uint64(len(ns.segments.byIndex)) >= ns.limits[Segments]:
			return nil, unix.ENOSPC
		case flags&flagHugePages != 0 && !t.Credentials().Can(unix.CAP_IPC_LOCK):
			return nil, unix.EPERM
		case flags&flagHugePages != 0, size > platform.MaxSegmentBase:
			return nil, unix.ENOMEM
		}
		return ns.newSegment(t, key, size)
	})
}

func (ns *Namespace) newSegment(t *kernel.Task, key Key, size uint64) (*segment, error) {
	inode, opened, err := ns.pool.NewMemory(t)
	if err != nil {
		return nil, err
	}
	if err = inode.SetStat(t, vfs.Change{Mask: vfs.ChangeSize, Size: int64(size)}); err == nil {
		err = ns.pool.take(objectCost)
	}
	if err != nil {
		opened.Close()
		return nil, err
	}
	s := &segment{
		name: fmt.Sprintf("/SYSV%08x", uint32(key)), size: size, inode: inode, opened: opened,
		creator: t.Process().ID(), creators: ns.exitListOf(t), attachments: map[*attachment]struct{}{},
	}
	s.creators.created[s] = struct{}{}
	ns.segmentPages += pagesIn(size)
	return s, nil
}

// An attachment is the file that one shmat maps. Each address space that has
// the mapping, by fork too, holds the file once.
type attachment struct {
	vfs.FileOps
	ns      *Namespace
	segment *segment
	file    *vfs.File
}

// Backing implements vfs.Mappable.
func (a *attachment) Backing(c vfs.Caller, shared bool) (platform.HostFD, error) {
	return a.FileOps.(vfs.Mappable).Backing(c, shared)
}

// Allocate implements vfs.Allocator, for MADV_REMOVE.
func (a *attachment) Allocate(c vfs.Caller, mode vfs.AllocateMode, offset, length int64) error {
	return a.FileOps.(vfs.Allocator).Allocate(c, mode, offset, length)
}

func (a *attachment) Close() {
	a.FileOps.Close()
	a.ns.mu.Lock()
	defer a.ns.mu.Unlock()
	delete(a.segment.attachments, a)
	a.segment.detached = now()
	a.ns.destroyIfUnused(a.segment)
}

// Attach is shmat.
func (ns *Namespace) Attach(t *kernel.Task, id ID, addr guest.Addr, flags Flags) (guest.Addr, error) {
	req := mm.Request{Addr: addr.RoundDown(), Flags: mm.Shared, Prot: platform.ProtRead | platform.ProtWrite}
	switch {
	case !addr.Aligned() && flags&flagRound == 0, req.Addr == 0 && flags&flagRemap != 0:
		return 0, unix.EINVAL
	case flags&flagRemap != 0:
		req.Placement = mm.Replacing
	case addr != 0:
		req.Placement = mm.Exactly
	}
	access, open := vfs.Mode(mayRead|mayWrite), vfs.OpenFlags(unix.O_RDWR)
	if flags&flagReadOnly != 0 {
		access, open, req.Prot, req.Forbidden = mayRead, unix.O_RDONLY, platform.ProtRead, platform.ProtWrite
	}
	if flags&flagExecute != 0 {
		access, req.Prot = access|mayExecute, req.Prot|platform.ProtExec
	}

	a := &attachment{ns: ns}
	err := ns.segments.use(ns, t, id, access, func(s *segment) (err error) {
		if a.FileOps, err = s.inode.Open(t, open); err != nil {
			return err
		}
		a.segment, a.file = s, ns.pool.VFS.NewUnlinkedFile(s.name, s.inode, open, a)
		s.attachments[a], s.attached, s.last = struct{}{}, now(), t.Process().ID()
		return nil
	})
	if err != nil {
		return 0, err
	}
	defer a.file.Release()
	req.File, req.Length = a.file, a.segment.size
	if req.Backing, err = a.Backing(t, true); err != nil {
		return 0, err
	}
	if addr, err = t.Memory().Map(t.MemoryCaller(), req); err == unix.EEXIST {
		err = unix.EINVAL
	}
	return addr, err
}

// Detach is shmdt. It unmaps what is left of the attachment that began at addr.
func Detach(t *kernel.Task, addr guest.Addr) error {
	var found *attachment
	for _, m := range t.Memory().Mappings() {
		if m.File == nil || m.Start < addr || m.Offset != uint64(m.Start-addr) {
			continue
		}
		if a, ok := m.File.Ops().(*attachment); ok && (found == nil || a == found) {
			if err := t.Memory().Unmap(t.MemoryCaller(), m.Start, m.Len()); err != nil {
				return err
			}
			found = a
		}
	}
	if found == nil {
		return unix.EINVAL
	}
	found.ns.mu.Lock()
	defer found.ns.mu.Unlock()
	found.segment.detached, found.segment.last = now(), t.Process().ID()
	return nil
}

// StatSegment returns a segment's status.
func (ns *Namespace) StatSegment(t *kernel.Task, id ID, how Lookup) (Entry[SegmentStatus], error) {
	e, err := stat(ns, t, &ns.segments, id, how)
	e.Status.Resident = 0
	return e, err
}

// ListSegments returns the status of every segment.
func (ns *Namespace) ListSegments(t *kernel.Task) []Entry[SegmentStatus] {
	return list(ns, t, &ns.segments)
}

// ChangeSegment is IPC_SET.
func (ns *Namespace) ChangeSegment(t *kernel.Task, id ID, to SegmentStatus) error {
	return ns.segments.control(ns, t, id, func(s *segment) error { return s.set(t, to.Permissions) })
}

// LockSegment is SHM_LOCK and SHM_UNLOCK. The host may still page the memory out.
func (ns *Namespace) LockSegment(t *kernel.Task, id ID, lock bool) error {
	return ns.segments.use(ns, t, id, 0, func(s *segment) error {
		c, limit := t.Credentials(), t.Process().Limit(unix.RLIMIT_MEMLOCK).Cur
		switch {
		case c.CanIn(ns.owner, unix.CAP_IPC_LOCK):
		case !s.belongsTo(c), lock && limit == 0:
			return unix.EPERM
		case lock && s.Mode&modeLocked == 0 && pagesIn(s.size) > limit/platform.PageSize:
			return unix.ENOMEM
		}
		if s.Mode &^= modeLocked; lock {
			s.Mode |= modeLocked
		}
		return nil
	})
}

// RemoveSegment is IPC_RMID. The segment goes with its last attachment.
func (ns *Namespace) RemoveSegment(t *kernel.Task, id ID) error {
	return ns.segments.control(ns, t, id, func(s *segment) error {
		ns.removeSegment(s)
		return nil
	})
}

func (ns *Namespace) removeSegment(s *segment) {
	s.Mode |= modeRemoved
	ns.segments.forgetKey(s)
	ns.destroyIfUnused(s)
}

func (ns *Namespace) destroyIfUnused(s *segment) {
	if len(s.attachments) > 0 || s.Mode&modeRemoved == 0 && ns.limits[RemoveUnused] == 0 {
		return
	}
	ns.segments.remove(s)
	delete(s.creators.created, s)
	ns.segmentPages -= pagesIn(s.size)
	ns.pool.give(objectCost)
	s.opened.Close()
}

// SegmentInfo is struct shminfo64.
type SegmentInfo struct {
	MaxSize, MinSize, Segments, SegmentsEach, Pages uint64
	_                                               [4]uint64
}

// SegmentUsage is struct shm_info.
type SegmentUsage struct {
	Segments        int32
	_               int32
	Pages, Resident uint64
	_               [3]uint64
}

// DescribeSegments is IPC_INFO and SHM_INFO. It also returns the last index in use.
func (ns *Namespace) DescribeSegments(t *kernel.Task) (SegmentInfo, SegmentUsage, int) {
	ns.mu.Lock()
	defer ns.mu.Unlock()
	l := ns.limits
	info := SegmentInfo{MaxSize: l[SegmentSize], MinSize: 1, Segments: l[Segments], SegmentsEach: l[Segments], Pages: l[SegmentPages]}
	usage := SegmentUsage{Segments: int32(len(ns.segments.byIndex)), Pages: ns.segmentPages}
	for _, s := range ns.segments.byIndex {
		usage.Resident += pagesIn(s.status(t).Resident)
	}
	return info, usage, ns.segments.lastIndex()
}
