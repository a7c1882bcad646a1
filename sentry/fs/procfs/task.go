package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A subject is what a numbered directory is about. It goes by id, because a
// thread that executes a program takes over its leader's.
type subject struct {
	*system
	process *kernel.Process
	id      *kernel.ID

	// whole is set for /proc/PID, which speaks for all threads.
	whole bool
}

// task returns nil once the subject has gone.
func (s subject) task() *kernel.Task { return s.id.Task() }

func (s subject) user() (auth.UID, auth.GID) {
	if t := s.task(); t != nil {
		credentials := t.Credentials()
		return credentials.EffectiveUID, credentials.EffectiveGID
	}
	return 0, 0
}

// owner keeps the files of a process that may hold secrets from its own user.
func (s subject) owner() (auth.UID, auth.GID) {
	if s.process.Dumpable() {
		return s.user()
	}
	ns := s.process.MemoryOwner()
	uid, hasUser := ns.KernelUID(0)
	gid, hasGroup := ns.KernelGID(0)
	if !hasUser || !hasGroup {
		return 0, 0
	}
	return uid, gid
}

// mayInspect is the check that ptrace would make.
func (s subject) mayInspect(c vfs.Caller) error {
	t := s.task()
	if t == nil {
		return unix.ENOENT
	}
	if caller, ok := c.(*kernel.Task); !ok || !caller.MayInspect(t) {
		return unix.EACCES
	}
	return nil
}

func (s subject) isOwn(c vfs.Caller) bool {
	caller, ok := c.(*kernel.Task)
	return ok && caller.Process() == s.process
}

// A reading is one read of a subject's file.
type reading struct {
	subject
	*textfs.Text
	caller vfs.Caller
	t      *kernel.Task
}

func (s subject) file(name string, show func(r reading) error) textfs.Node {
	return textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		t := s.task()
		if t == nil {
			return unix.ESRCH
		}
		return show(reading{s, out, c, t})
	})
}

// secretFile is a file for those who may inspect the subject. The check comes
// before and after each read too, as an execve may raise or lower its privilege.
func (s subject) secretFile(name string, permissions vfs.Mode, show func(r reading) error) textfs.Node {
	n := s.file(name, func(r reading) error {
		if err := s.mayInspect(r.caller); err != nil {
			return err
		}
		if err := show(r); err != nil {
			return err
		}
		return s.mayInspect(r.caller)
	})
	n.Guard = s.mayInspect
	return n.WithPermissions(permissions)
}

// place describes a link that leads to a place that the subject holds.
func (s subject) place(name string, find func(t *kernel.Task) vfs.Location) textfs.Node {
	jump := func(vfs.Caller) (vfs.Location, error) {
		if t := s.task(); t != nil {
			if at := find(t); !at.IsZero() {
				return at, nil
			}
		}
		return vfs.Location{}, unix.ENOENT
	}
	n := textfs.Link(name, func(c vfs.Caller) (string, error) {
		at, err := jump(c)
		if err != nil {
			return "", err
		}
		return pathFor(c, at), nil
	})
	n.Jump, n.Guard = jump, s.mayInspect
	return n
}

// pathFor spells a place as seen from the root of c, which has passed mayInspect.
func pathFor(c vfs.Caller, at vfs.Location) string {
	if t, ok := c.(*kernel.Task); ok {
		return t.FS().PathOf(at)
	}
	return at.Name()
}

func (s subject) directory() textfs.Node {
	n := textfs.Dir(nameOf(s.id.In(s.pids)), s.entries)
	n.Owner, n.Identity = s.user, s
	return n
}

// ProcessOf returns the process whose numbered directory f is, or nil.
func ProcessOf(f *vfs.File) *kernel.Process {
	if s, ok := textfs.IdentityOf(f.Inode()).(subject); ok && s.whole {
		return s.process
	}
	return nil
}

func (s subject) entries() []textfs.Node {
	name := s.file("comm", showName).WithPermissions(0o644)
	name.Store = s.storeName
	entries := []textfs.Node{
		s.descriptorLinks(), s.descriptorReports(), name,
		s.place("cwd", inContext((*vfs.Context).Cwd)),
		s.place("root", inContext((*vfs.Context).Root)),
		s.place("exe", executable),
		s.file("stat", showStat),
		s.file("status", showStatus),
		s.file("statm", showStatm),
		s.file("limits", showLimits),
		s.file("cmdline", showCommandLine),
		s.mountTable("mounts", showMounts),
		s.mountTable("mountinfo", showMountInfo),
		s.secretFile("environ", 0o400, showEnvironment),
		s.secretFile("auxv", 0o400, showAuxv),
		s.secretFile("maps", 0o444, showMaps),
		s.secretFile("smaps", 0o444, showSmaps),
		s.secretFile("smaps_rollup", 0o444, showSmapsRollup),
		s.mappedFileLinks(),
		s.secretFile("personality", 0o400, showPersonality),

		// A container's cgroup is the top of all that its processes see.
		textfs.Constant("cgroup", "0::/"),

		s.namespaceLinks(),
		s.idMap("uid_map", auth.UserMap), s.idMap("gid_map", auth.GroupMap), s.setgroups(),
	}
	entries = append(entries, s.debuggerFiles()...)
	entries = append(entries, s.attributeFiles()...)
	if !s.whole {
		entries = append(entries, s.file("children", showChildren))
	}
	for i := range entries {
		entries[i].Owner = s.owner
	}
	entries = append(entries, s.networkFiles())
	if s.whole {
		tasks := textfs.Dir("task", nil)
		tasks.Live = threads{s}
		// Chromium counts its threads by this.
		tasks.Amend = func(stat *vfs.Stat) { stat.Nlink = uint32(2 + len(s.process.Tasks())) }
		entries = append(entries, tasks)
	}
	return entries
}

func inContext(place func(*vfs.Context) vfs.Location) func(*kernel.Task) vfs.Location {
	return func(t *kernel.Task) vfs.Location {
		if ctx := t.CurrentFS(); ctx != nil {
			return place(ctx)
		}
		return vfs.Location{}
	}
}

func showName(r reading) error {
	r.Printf("%s\n", r.t.Name())
	return nil
}

func (s subject) storeName(c vfs.Caller, text string) error {
	t := s.task()
	switch {
	case t == nil:
		return unix.ESRCH
	case !s.isOwn(c):
		return unix.EINVAL
	}
	name, _, _ := strings.Cut(text, "\x00")
	t.SetName(strings.Clone(name[:min(len(name), kernel.MaxNameLength)]))
	return nil
}

func showPersonality(r reading) error {
	r.Printf("%08x\n", r.t.Attributes().Personality)
	return nil
}

// showChildren gives all of a process's children to its leader.
func showChildren(r reading) error {
	if r.id == r.process.ID() {
		for _, child := range r.process.Children() {
			r.Printf("%d ", child.ID().In(r.pids))
		}
	}
	return nil
}
