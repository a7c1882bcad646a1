package procfs

import (
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/ipc"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// systemVObjects describes /proc/sysvipc.
func systemVObjects() textfs.Node {
	return textfs.DirOf("sysvipc", ownFile("msg", showQueues), ownFile("sem", showSets), ownFile("shm", showSegments))
}

func showOwners(out *textfs.Text, p ipc.Permissions) {
	out.Printf(" %5d %5d %5d %5d", p.UID, p.GID, p.CreatorUID, p.CreatorGID)
}

func showQueues(t *kernel.Task, out *textfs.Text) {
	out.Printf("       key      msqid perms      cbytes       qnum lspid lrpid   uid   gid  cuid  cgid      stime      rtime      ctime\n")
	for _, e := range ipc.Of(t).ListQueues(t) {
		s := e.Status
		out.Printf("%10d %10d  %4o  %10d %10d %5d %5d", s.Key, e.ID, uint32(s.Mode), s.Bytes, s.Messages, s.Sender, s.Receiver)
		showOwners(out, s.Permissions)
		out.Printf(" %10d %10d %10d\n", s.Sent, s.Received, s.Changed)
	}
}

func showSets(t *kernel.Task, out *textfs.Text) {
	out.Printf("       key      semid perms      nsems   uid   gid  cuid  cgid      otime      ctime\n")
	for _, e := range ipc.Of(t).ListSets(t) {
		s := e.Status
		out.Printf("%10d %10d  %4o %10d", s.Key, e.ID, uint32(s.Mode), s.Size)
		showOwners(out, s.Permissions)
		out.Printf(" %10d %10d\n", s.Operated, s.Changed)
	}
}

func showSegments(t *kernel.Task, out *textfs.Text) {
	out.Printf("       key      shmid perms %21s  cpid  lpid nattch   uid   gid  cuid  cgid      atime      dtime      ctime %21s %21s\n", "size", "rss", "swap")
	for _, e := range ipc.Of(t).ListSegments(t) {
		s := e.Status
		out.Printf("%10d %10d  %4o %21d %5d %5d  %5d", s.Key, e.ID, uint32(s.Mode), s.Size, s.Creator, s.Last, s.Attachments)
		showOwners(out, s.Permissions)
		out.Printf(" %10d %10d %10d %21d %21d\n", s.Attached, s.Detached, s.Changed, s.Resident, 0)
	}
}

// systemVSettings describes the limits in /proc/sys/kernel.
func systemVSettings() []textfs.Node {
	return []textfs.Node{
		ipcSetting("msgmax", ipc.MessageSize, 1), ipcSetting("msgmnb", ipc.QueueBytes, 1), ipcSetting("msgmni", ipc.Queues, 1),
		ipcSetting("sem", ipc.SetSize, 4),
		ipcSetting("shmmax", ipc.SegmentSize, 1), ipcSetting("shmall", ipc.SegmentPages, 1), ipcSetting("shmmni", ipc.Segments, 1),
		ipcSetting("shm_rmid_forced", ipc.RemoveUnused, 1),
	}
}

// queueSettings describes /proc/sys/fs/mqueue.
func queueSettings() textfs.Node {
	return textfs.DirOf("mqueue",
		ipcSetting("queues_max", ipc.POSIXQueues, 1),
		ipcSetting("msg_max", ipc.POSIXDepth, 1), ipcSetting("msg_default", ipc.POSIXUsualDepth, 1),
		ipcSetting("msgsize_max", ipc.POSIXSize, 1), ipcSetting("msgsize_default", ipc.POSIXUsualSize, 1),
	)
}

// ipcSetting describes a file of count limits, from first. It is for the root of
// the user namespace that owns the writer's IPC namespace.
func ipcSetting(name string, first ipc.Limit, count int) textfs.Node {
	n := ownFile(name, func(t *kernel.Task, out *textfs.Text) {
		limits := ipc.Of(t).Limits()
		for _, value := range limits[first:][:count-1] {
			out.Printf("%d\t", value)
		}
		out.Printf("%d\n", limits[int(first)+count-1])
	})
	n.MayWrite = func(c vfs.Caller) bool {
		t, ok := c.(*kernel.Task)
		return ok && t.Credentials().EffectiveUID == ipc.Of(t).Owner().Root()
	}
	n.Store = func(c vfs.Caller, text string) error {
		t, ok := c.(*kernel.Task)
		if !ok || !n.MayWrite(c) {
			return unix.EPERM
		}
		var values []uint64
		for field := range strings.FieldsSeq(text) {
			value, err := strconv.ParseUint(field, 0, 64)
			if err != nil || len(values) == count {
				return unix.EINVAL
			}
			values = append(values, value)
		}
		return ipc.Of(t).SetLimits(first, values...)
	}
	return n.WithPermissions(0o644)
}
