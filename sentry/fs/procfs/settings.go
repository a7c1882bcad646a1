package procfs

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/aio"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// settings describes /proc/sys.
func settings(k *kernel.Kernel) textfs.Node {
	const (
		entropyBits         = 256
		randomizeAll        = 2
		heuristicOvercommit = 0 // the Sentry promises nothing: the host decides
	)
	return textfs.Dir("sys", func() []textfs.Node {
		bootID := sync.OnceValue(newUUID)
		return []textfs.Node{
			textfs.DirOf("fs", fileSettings(k.VFS().Settings())...),
			textfs.DirOf("kernel", append(systemVSettings(),
				nameSetting(k, "hostname", (*kernel.UTSNamespace).Hostname, (*kernel.UTSNamespace).SetHostname),
				nameSetting(k, "domainname", (*kernel.UTSNamespace).Domainname, (*kernel.UTSNamespace).SetDomainname),
				coreSetting(k),
				textfs.Constant("core_uses_pid", 0),
				textfs.Constant("ostype", "Linux"),
				textfs.Constant("osrelease", kernel.Release),
				textfs.Constant("version", kernel.Version),
				lastPID(),
				textfs.Constant("pid_max", kernel.MaxPID),
				textfs.Constant("threads-max", kernel.MaxTasks),
				textfs.Constant("cap_last_cap", int(auth.LastCapability)),
				textfs.Constant("ngroups_max", auth.MaxGroups),
				textfs.Constant("overflowuid", int(auth.OverflowUID)),
				textfs.Constant("overflowgid", int(auth.OverflowGID)),
				textfs.Constant("randomize_va_space", randomizeAll),
				textfs.DirOf("random",
					textfs.Report("boot_id", func(out *textfs.Text) { out.Printf("%s\n", bootID()) }),
					textfs.Report("uuid", func(out *textfs.Text) { out.Printf("%s\n", newUUID()) }),
					// The host's generator is full from the time that it has started.
					textfs.Constant("entropy_avail", entropyBits), textfs.Constant("poolsize", entropyBits),
				),
				textfs.Constant("arch", "x86_64"),
				textfs.Constant("tainted", 0),
			)...),
			networkSettings(k),
			textfs.DirOf("user", namespaceLimits(k)...),
			textfs.DirOf("vm",
				textfs.Constant("max_map_count", mm.MaxMappings),
				textfs.Constant("mmap_min_addr", uint64(k.Platform().Layout().Min)),
				textfs.Constant("overcommit_memory", heuristicOvercommit),
				textfs.Constant("nr_hugepages", 0),
			),
		}
	})
}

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
// changing it takes CAP_SYS_ADMIN.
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

// nameSetting takes the right that sethostname takes, as containers arrange by
// mounting /proc/sys read-only.
func nameSetting(k *kernel.Kernel, name string, get func(*kernel.UTSNamespace) string, set func(*kernel.UTSNamespace, string)) textfs.Node {
	const maxLength = 64
	names := func(c vfs.Caller) *kernel.UTSNamespace {
		if t, ok := c.(*kernel.Task); ok {
			return t.Namespaces().UTS
		}
		return k.Namespaces().UTS
	}
	n := textfs.File(name, func(c vfs.Caller, out *textfs.Text) error {
		out.Printf("%s\n", get(names(c)))
		return nil
	})
	n.Store = func(c vfs.Caller, text string) error {
		if !c.Credentials().CanIn(names(c).Owner(), unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		set(names(c), firstLine(text, maxLength))
		return nil
	}
	return n.WithPermissions(0o644)
}

// coreSetting is kernel.core_pattern.
func coreSetting(k *kernel.Kernel) textfs.Node {
	const maxLength = 127
	n := textfs.Report("core_pattern", func(out *textfs.Text) { out.Printf("%s\n", k.CorePattern()) })
	n.Store = func(c vfs.Caller, text string) error {
		if !c.Credentials().Can(unix.CAP_SYS_ADMIN) {
			return unix.EPERM
		}
		return k.SetCorePattern(firstLine(text, maxLength))
	}
	return n.WithPermissions(0o644)
}

// firstLine is what a setting keeps of a write. It is a copy, so the rest can be freed.
func firstLine(text string, maxLength int) string {
	if end := strings.IndexAny(text, "\n\x00"); end >= 0 {
		text = text[:end]
	}
	return strings.Clone(text[:min(len(text), maxLength)])
}

// newUUID returns a random one, of version 4.
func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
