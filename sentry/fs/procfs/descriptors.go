package procfs

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A descriptor is what one of a task's descriptors referred to at some moment.
type descriptor struct {
	at     vfs.Location
	flags  vfs.OpenFlags // with O_CLOEXEC
	offset int64
	own    vfs.Describer // may be nil
	names  *kernel.ID    // if it is a pidfd
}

// describe looks at a descriptor. Finding the offset may wait for a transfer.
func describe(t *kernel.Task, fd vfs.FD, withOffset bool) (d descriptor, ok bool) {
	table := t.HoldFiles()
	if table == nil {
		return d, false
	}
	defer table.Release()
	file, err := table.GetAny(fd)
	if err != nil {
		return d, false
	}
	defer file.Release()
	d = descriptor{at: file.Location(), flags: file.Flags()}
	if closes, _ := table.ClosesOnExec(fd); closes {
		d.flags |= unix.O_CLOEXEC
	}
	if withOffset {
		d.offset = file.Offset()
		d.own, _ = file.Ops().(vfs.Describer)
		if pidfd, ok := file.Ops().(kernel.PIDFD); ok {
			d.names = pidfd.ID()
		}
	}
	return d, true
}

// descriptors is the entries of fd or fdinfo.
type descriptors struct {
	subject
	entry func(fd vfs.FD, d descriptor) textfs.Node
}

func (l descriptors) Find(name string) (textfs.Node, bool) {
	fd := numberOf[vfs.FD](name)
	if t := l.task(); t != nil {
		if d, ok := describe(t, fd, false); ok {
			return l.entry(fd, d), true
		}
	}
	return textfs.Node{}, false
}

func (s subject) openDescriptors() []vfs.FD {
	t := s.task()
	if t == nil {
		return nil
	}
	table := t.HoldFiles()
	if table == nil {
		return nil
	}
	defer table.Release()
	return table.List()
}

func (l descriptors) All() []textfs.Node {
	var all []textfs.Node
	for _, fd := range l.openDescriptors() {
		all = append(all, l.entry(fd, descriptor{}))
	}
	return all
}

// descriptorLinks describes fd, which a process may always search for itself.
func (s subject) descriptorLinks() textfs.Node {
	dir := textfs.Dir("fd", nil).WithPermissions(0o500)
	dir.Amend = func(stat *vfs.Stat) { stat.Nlink, stat.Size = 2, int64(len(s.openDescriptors())) }
	dir.Guard = func(c vfs.Caller) error {
		if s.isOwn(c) {
			return nil
		}
		access := vfs.Access{Mode: dir.Mode}
		access.UID, access.GID = s.owner()
		return vfs.CheckAccess(c.Credentials(), access, vfs.MayRead|vfs.MayExecute)
	}
	dir.Live = descriptors{s, func(fd vfs.FD, d descriptor) textfs.Node {
		var permissions vfs.Mode
		if d.flags.Readable() {
			permissions |= 0o500
		}
		if d.flags.Writable() {
			permissions |= 0o300
		}
		return s.place(nameOf(fd), func(t *kernel.Task) vfs.Location {
			now, _ := describe(t, fd, false)
			return now.at
		}).WithPermissions(permissions)
	}}
	return dir
}

// descriptorReports describes fdinfo.
func (s subject) descriptorReports() textfs.Node {
	dir := textfs.Dir("fdinfo", nil)
	dir.Guard = s.mayInspect
	dir.Live = descriptors{s, func(fd vfs.FD, _ descriptor) textfs.Node {
		return s.secretFile(nameOf(fd), 0o444, func(r reading) error {
			// The reader holds this file's own offset, which fd may be.
			d, ok := describe(r.t, fd, false)
			if ok && d.at.Filesystem().Type() != fsType {
				d, ok = describe(r.t, fd, true)
			}
			if !ok {
				return unix.ENOENT
			}
			stat, err := d.at.Inode().Stat(r.caller)
			r.Printf("pos:\t%d\nflags:\t0%o\nmnt_id:\t%d\nino:\t%d\n", d.offset, uint32(d.flags), d.at.MountID(), stat.Ino)
			if d.own != nil {
				d.own.Describe(r.Printf)
			}
			if d.names != nil {
				r.showPIDFD(d.names)
			}
			return err
		})
	}}
	return dir
}

// showPIDFD has the lines that fdinfo adds for a pidfd.
func (r reading) showPIDFD(id *kernel.ID) {
	switch t := id.Task(); {
	case t == nil:
		r.Printf("Pid:\t-1\nNSpid:\t-1\n")
	case id.In(r.pids) == 0:
		r.Printf("Pid:\t0\nNSpid:\t0\n")
	default:
		r.Printf("Pid:\t%d\n", id.In(r.pids))
		r.process = t.Process()
		r.showNumbers("NSpid", id)
	}
}
