package procfs

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/textfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A pageUse is what smaps tells of some mappings, in bytes. The host does not say
// who else has a page, or whether it is dirty, so that goes by the kind of mapping.
type pageUse struct {
	shared, clean, anonymous, locked uint64
}

func (u *pageUse) add(as *mm.AddressSpace, m mm.Mapping) {
	resident := as.ResidentIn(m)
	switch {
	case m.Flags.Has(mm.Shared):
		u.shared += resident
	case m.File != nil && m.Prot&platform.ProtWrite == 0:
		u.clean += resident
	default:
		u.anonymous += resident
	}
	if m.Flags.Has(mm.Locked) {
		u.locked += resident
	}
}

func showKiB(out *textfs.Text, name string, bytes uint64) {
	out.Printf("%-16s%8d kB\n", name+":", bytes>>10)
}

func (u pageUse) show(out *textfs.Text) {
	resident := u.shared + u.clean + u.anonymous
	for _, row := range []struct {
		name  string
		bytes uint64
	}{
		{"Rss", resident}, {"Pss", resident}, {"Pss_Dirty", u.shared + u.anonymous}, {"Shared_Clean", 0}, {"Shared_Dirty", u.shared},
		{"Private_Clean", u.clean}, {"Private_Dirty", u.anonymous}, {"Referenced", resident}, {"Anonymous", u.anonymous},
		{"LazyFree", 0}, {"AnonHugePages", 0}, {"ShmemPmdMapped", 0}, {"FilePmdMapped", 0}, {"Shared_Hugetlb", 0},
		{"Private_Hugetlb", 0}, {"Swap", 0}, {"SwapPss", 0}, {"Locked", u.locked},
	} {
		showKiB(out, row.name, row.bytes)
	}
}

func showSmaps(r reading) error {
	eachMapping(r, func(as *mm.AddressSpace, m mm.Mapping) {
		showKiB(r.Text, "Size", m.Len())
		showKiB(r.Text, "KernelPageSize", platform.PageSize)
		showKiB(r.Text, "MMUPageSize", platform.PageSize)
		var use pageUse
		use.add(as, m)
		use.show(r.Text)
		r.Printf("THPeligible:    %8d\nVmFlags: %s\n", 0, flagNames(m))
	})
	return nil
}

func flagNames(m mm.Mapping) string {
	var names strings.Builder
	name := func(text string, set bool) {
		if set {
			names.WriteString(text + " ")
		}
	}
	for i, text := range []string{"rd", "wr", "ex"} {
		name(text, m.Prot&(1<<i) != 0)
	}
	name("sh", m.Flags.Has(mm.Shared))
	for i, text := range []string{"mr", "mw", "me"} {
		name(text, m.MaxProt()&(1<<i) != 0)
	}
	name("ms", m.Flags.Has(mm.Shared))
	name("gd", m.Flags.Has(mm.GrowsDown))
	name("lo", m.Flags.Has(mm.Locked))
	name("dc", m.Flags.Has(mm.DontFork))
	name("nr", m.Flags.Has(mm.NoReserve))
	name("wf", m.Flags.Has(mm.WipeOnFork))
	return names.String()
}

func showSmapsRollup(r reading) error {
	withMemory(r.t, func(as *mm.AddressSpace) {
		all := as.Mappings()
		if len(all) == 0 { // Where the host has no vDSO, a process can unmap everything.
			return
		}
		var use pageUse
		for _, m := range all {
			use.add(as, m)
		}
		r.Printf("%-72s [rollup]\n", fmt.Sprintf("%08x-%08x ---p 00000000 00:00 0", uint64(all[0].Start), uint64(all[len(all)-1].End)))
		use.show(r.Text)
	})
	return nil
}

// mappedFiles is the entries of map_files.
type mappedFiles struct{ subject }

func (s subject) mappedFileLinks() textfs.Node {
	dir := textfs.Dir("map_files", nil).WithPermissions(0o500)
	dir.Guard, dir.Live = s.mayInspect, mappedFiles{s}
	return dir
}

// entry describes a link that can be read. Following it takes a privilege that
// is only for checkpoints.
func (l mappedFiles) entry(r mm.Range) textfs.Node {
	n := l.place(fmt.Sprintf("%x-%x", uint64(r.Start), uint64(r.End)), func(t *kernel.Task) (at vfs.Location) {
		withMemory(t, func(as *mm.AddressSpace) {
			if m, ok := as.MappingAt(r.Start); ok && m.Range == r && m.File != nil {
				at = m.File.Location()
			}
		})
		return at
	})
	n.Jump = func(vfs.Caller) (vfs.Location, error) { return vfs.Location{}, unix.EPERM }
	return n.WithPermissions(0o400)
}

func (l mappedFiles) Find(name string) (n textfs.Node, found bool) {
	var r mm.Range
	if _, err := fmt.Sscanf(name, "%x-%x", (*uint64)(&r.Start), (*uint64)(&r.End)); err != nil {
		return n, false
	}
	if t := l.task(); t != nil {
		withMemory(t, func(as *mm.AddressSpace) {
			m, ok := as.MappingAt(r.Start)
			found = ok && m.Range == r && m.File != nil
		})
	}
	n = l.entry(r)
	return n, found && n.Name == name
}

func (l mappedFiles) All() (all []textfs.Node) {
	if t := l.task(); t != nil {
		withMemory(t, func(as *mm.AddressSpace) {
			for _, m := range as.Mappings() {
				if m.File != nil {
					all = append(all, l.entry(m.Range))
				}
			}
		})
	}
	return all
}
