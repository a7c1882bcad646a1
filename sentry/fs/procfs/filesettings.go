package procfs

import (
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/aio"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// fileSettings describes the part of /proc/sys/fs that the VFS stands behind.
func fileSettings(s *vfs.Settings) []textfs.Node {
	const on = 1
	return []textfs.Node{
		textfs.Constant("nr_open", vfs.MaxFDs),
		textfs.Constant("aio-max-nr", aio.MaxEvents),
		queueSettings(),
		textfs.Constant("file-max", vfs.MaxSlots),
		textfs.Constant("pipe-max-size", pipe.MaxSize),
		textfs.Constant("mount-max", vfs.MaxMounts),
		textfs.Constant("protected_symlinks", on),
		textfs.Constant("protected_hardlinks", on),
		textfs.Constant("dir-notify-enable", on),
		textfs.Constant("leases-enable", on),
		countSetting("lease-break-time", &s.LeaseBreakTime),
		textfs.DirOf("inotify",
			countSetting("max_queued_events", &s.InotifyQueue),
			countSetting("max_user_instances", &s.InotifyInstances),
			countSetting("max_user_watches", &s.InotifyWatches),
		),
	}
}

// countSetting is a number that is not negative. It binds the whole sandbox, so
// changing it takes CAP_SYS_ADMIN, as the two names do.
func countSetting(name string, value *atomic.Int32) textfs.Node {
	n := textfs.Report(name, func(out *textfs.Text) { out.Printf("%d\n", value.Load()) })
	n.Store = func(c vfs.Caller, text string) error {
		if !c.Credentials().Can(unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		count, err := strconv.ParseUint(strings.TrimSpace(text), 0, 31)
		if err != nil {
			return unix.EINVAL
		}
		value.Store(int32(count))
		return nil
	}
	return n.WithPermissions(0o644)
}
