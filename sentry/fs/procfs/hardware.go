package procfs

import (
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// hardwareFiles describes a machine that has no disks, swap, modules or interrupts.
func hardwareFiles() []textfs.Node {
	empty := func(name string) textfs.Node {
		return textfs.File(name, func(vfs.Caller, *textfs.Text) error { return nil })
	}
	return []textfs.Node{
		empty("diskstats"), empty("partitions"), empty("modules"), empty("misc"),
		textfs.Constant("cmdline", ""),
		textfs.Constant("swaps", "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority"),
		textfs.Constant("devices", "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/console\n  5 /dev/ptmx\n136 pts\n\nBlock devices:"),
		textfs.DirOf("tty", textfs.Constant("drivers", ttyDrivers)),
	}
}

// ttyDrivers is how ps turns a terminal's number into its name.
const ttyDrivers = `/dev/tty             /dev/tty        5       0 system:/dev/tty
/dev/console         /dev/console    5       1 system:console
/dev/ptmx            /dev/ptmx       5       2 system
pty_slave            /dev/pts      136 0-1048575 pty:slave
pty_master           /dev/ptm      128 0-1048575 pty:master`
