package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// mountTable describes a file that can be polled for a change of mounts.
func (s subject) mountTable(name string, show func(r reading) error) textfs.Node {
	n := s.file(name, show)
	n.Watch = func() vfs.Pollable {
		if t := s.task(); t != nil {
			if ctx := t.CurrentFS(); ctx != nil {
				return ctx.WatchMounts()
			}
		}
		return vfs.AlwaysReady{}
	}
	return n
}

// eachMount shows the subject's mounts, with their paths escaped.
func eachMount(r reading, show func(m vfs.MountInfo)) error {
	ctx := r.t.CurrentFS()
	if ctx == nil {
		return unix.EINVAL
	}
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace
	size := 0
	for _, m := range ctx.Mounts() {
		if size += len(m.Path) + len(m.Root); size > vfs.MaxListedPaths {
			return unix.ENOMEM
		}
		m.Source, m.Root, m.Path = escape(m.Source), escape(m.Root), escape(m.Path)
		show(m)
	}
	return nil
}

func showMounts(r reading) error {
	return eachMount(r, func(m vfs.MountInfo) {
		access, rest, _ := strings.Cut(m.Top.MountFlags().String()+",", ",")
		own := strings.TrimSuffix(","+rest, ",")
		r.Printf("%s %s %s %s%v%s%v 0 0\n", m.Source, m.Path, m.Top.Filesystem().Type(), access, m.Super, own, m.Options)
	})
}

func showMountInfo(r reading) error {
	return eachMount(r, func(m vfs.MountInfo) {
		// A mount whose top the host has taken away is still listed.
		stat, _ := m.Top.Inode().Stat(r.caller)
		r.Printf("%d %d %d:%d %s %s %v", m.ID, m.ParentID, unix.Major(uint64(stat.Dev)), unix.Minor(uint64(stat.Dev)), m.Root, m.Path, m.Flags)
		for i, group := range [...]vfs.PeerGroupID{m.Group, m.Master, m.PropagatesFrom} {
			if group != 0 {
				r.Printf(" %s:%d", [...]string{"shared", "master", "propagate_from"}[i], group)
			}
		}
		if m.Unbindable {
			r.Printf(" unbindable")
		}
		access := "rw"
		if m.Super&unix.MS_RDONLY != 0 {
			access = "ro"
		}
		r.Printf(" - %s %s %s%v%v\n", m.Top.Filesystem().Type(), m.Source, access, m.Super, m.Options)
	})
}
