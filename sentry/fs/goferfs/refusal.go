package goferfs

import (
	"github.com/redoubt-sandbox/redoubt/gofer"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Refused implements vfs.Witness.
func (n *inode) Refused(what vfs.Attempt, name string) {
	if !n.fs.options.ReportRefusals {
		return
	}
	refusal := [...]gofer.Refusal{
		vfs.WriteFile: gofer.RefusedWrite, vfs.AlterFile: gofer.RefusedSetStat,
		vfs.AddFile: gofer.RefusedCreate, vfs.AddFolder: gofer.RefusedMkdir, vfs.RemoveName: gofer.RefusedRemove, vfs.RenameName: gofer.RefusedRename,
	}[what]
	// The guest gets EROFS, even for a file that the host has since removed.
	_ = n.ask(func(ref gofer.Ref, _ tick) error { return n.fs.host.client.ReportRefusal(ref, name, refusal) })
}
