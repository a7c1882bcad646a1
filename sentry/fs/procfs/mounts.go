package procfs

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// eachMount shows the subject's mounts, with their paths escaped.
func eachMount(r reading, show func(m vfs.MountInfo)) error {
	ctx := r.t.CurrentFS()
	if ctx == nil {
		return unix.EINVAL
	}
	escape := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace
	for _, m := range ctx.Mounts() {
		m.Source, m.Root, m.Path = escape(m.Source), escape(m.Root), escape(m.Path)
		show(m)
	}
	return nil
}

func showMounts(r reading) error {
	return eachMount(r, func(m vfs.MountInfo) {
		r.Printf("%s %s %s %v 0 0\n", m.Source, m.Path, m.Top.Filesystem().Type(), m.Flags)
	})
}

func showMountInfo(r reading) error {
	return eachMount(r, func(m vfs.MountInfo) {
		// A mount whose top the host has taken away is still listed.
		stat, _ := m.Top.Inode().Stat(r.caller)
		r.Printf("%d %d %d:%d %s %s %v - %s %s %v\n", m.ID, m.ParentID, unix.Major(uint64(stat.Dev)), unix.Minor(uint64(stat.Dev)),
			m.Root, m.Path, m.Flags, m.Top.Filesystem().Type(), m.Source, m.Flags&vfs.ReadOnly)
	})
}
