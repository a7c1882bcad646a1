package procfs

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/cgroupfs"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A system is what a /proc is about.
type system struct {
	k    *kernel.Kernel
	pids *kernel.PIDNamespace

	// booted is read once, so that every reading gives a task the same start.
	booted time.Time
}

func (s *system) files() []textfs.Node {
	k, processor := s.k, sync.OnceValue(identifyProcessor)
	return append(hardwareFiles(), systemVObjects(),
		textfs.Report("cgroups", cgroupfs.ShowControllers),
		textfs.Report("cpuinfo", func(out *textfs.Text) { processor().show(out, k.Processors()) }),
		textfs.Report("filesystems", s.showFilesystems),
		textfs.Report("loadavg", s.showLoad),
		textfs.File("meminfo", showMemory),
		textfs.Report("stat", s.showStat),
		textfs.Report("uptime", s.showUptime),
		textfs.File("vmstat", showPages),
		textfs.Constant("version", "Linux version "+kernel.Release+" (redoubt) "+kernel.Version),
	)
}

// uptime is the host's, because the guest reads the host's CLOCK_BOOTTIME.
func uptime() time.Duration { return kernel.HostClock(unix.CLOCK_BOOTTIME).Now() }

// A census sums up the sandbox's tasks.
type census struct {
	used    platform.CPUTime
	idle    time.Duration // what the processors did not spend on them
	running int
}

func (s *system) census() (c census) {
	c.used = s.k.CPUTime()
	for _, p := range s.pids.Processes() {
		for _, t := range p.Tasks() {
			if t.Snapshot().State == kernel.Running {
				c.running++
			}
		}
	}
	c.idle = max(0, uptime()*time.Duration(s.k.Processors().Count())-c.used.Total())
	return c
}

// showStat divides the sandbox's time evenly among the processors.
func (s *system) showStat(out *textfs.Text) {
	c, cpus := s.census(), s.k.Processors().List()
	times := func(shares int64) {
		out.Printf(" %d 0 %d %d 0 0 0 0 0 0\n", kernel.Ticks(c.used.User)/shares, kernel.Ticks(c.used.System)/shares, kernel.Ticks(c.idle)/shares)
	}
	out.Printf("cpu ")
	times(1)
	for _, cpu := range cpus {
		out.Printf("cpu%d", cpu)
		times(int64(len(cpus)))
	}
	out.Printf("intr 0\nctxt 0\nbtime %d\nprocesses %d\nprocs_running %d\nprocs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
		s.booted.Unix(), s.pids.LastPID(), c.running)
}

func (s *system) showUptime(out *textfs.Text) {
	up, idle := kernel.Ticks(uptime()), kernel.Ticks(s.census().idle)
	out.Printf("%d.%02d %d.%02d\n", up/100, up%100, idle/100, idle%100)
}

func (s *system) showLoad(out *textfs.Text) {
	load := s.k.LoadAverage()
	out.Printf("%.2f %.2f %.2f %d/%d %d\n", load[0], load[1], load[2], s.census().running, s.pids.TaskCount(), s.pids.LastPID())
}

// sysinfo is the host's, within the limits of the reader's container.
func sysinfo(c vfs.Caller) (info unix.Sysinfo_t, err error) {
	if t, ok := c.(*kernel.Task); ok {
		return t.Container().Sysinfo()
	}
	err = unix.Sysinfo(&info)
	return info, err
}

// showMemory has only what sysinfo tells. That leaves out the host's page
// cache, so MemAvailable is a lower bound.
func showMemory(c vfs.Caller, out *textfs.Text) error {
	host, err := sysinfo(c)
	if err != nil {
		return err
	}
	for _, row := range []struct {
		name  string
		units uint64
	}{
		{"MemTotal", host.Totalram}, {"MemFree", host.Freeram}, {"MemAvailable", host.Freeram + host.Bufferram},
		{"Buffers", host.Bufferram}, {"Cached", host.Sharedram}, {"SwapCached", 0}, {"Active", 0}, {"Inactive", 0},
		{"SwapTotal", host.Totalswap}, {"SwapFree", host.Freeswap}, {"Dirty", 0}, {"Writeback", 0},
		{"Shmem", host.Sharedram}, {"Slab", 0}, {"SReclaimable", 0}, {"SUnreclaim", 0},
	} {
		out.Printf("%-15s %8d kB\n", row.name+":", row.units*uint64(host.Unit)>>10)
	}
	return nil
}

func showPages(c vfs.Caller, out *textfs.Text) error {
	host, err := sysinfo(c)
	if err != nil {
		return err
	}
	pages := func(units uint64) uint64 { return units * uint64(host.Unit) / platform.PageSize }
	out.Printf("nr_free_pages %d\nnr_shmem %d\n", pages(host.Freeram), pages(host.Sharedram))
	return nil
}

func (s *system) showFilesystems(out *textfs.Text) {
	for _, kind := range s.k.VFS().FilesystemTypes() {
		out.Printf("nodev\t%s\n", kind.Name)
	}
}
