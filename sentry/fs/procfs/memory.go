package procfs

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// withMemory calls use unless the task is a zombie.
func withMemory(t *kernel.Task, use func(as *mm.AddressSpace)) {
	if as := t.HoldMemory(); as != nil {
		defer as.Release()
		use(as)
	}
}

func executable(t *kernel.Task) (at vfs.Location) {
	withMemory(t, func(as *mm.AddressSpace) { at = as.Program().Executable.Location() })
	return at
}

// contents returns as much of r as is readable. It stops after more than execve
// can have put there, since prctl can make r any size.
func contents(as *mm.AddressSpace, r mm.Range) []byte {
	const most = 8 << 20
	data := make([]byte, min(r.Len(), most))
	n, _ := as.CopyIn(r.Start, data)
	return data[:n]
}

func showCommandLine(r reading) error {
	withMemory(r.t, func(as *mm.AddressSpace) {
		p := as.Program()
		text := contents(as, p.Args)
		// A program that sets its title may write on, over its environment.
		if len(text) > 0 && text[len(text)-1] != 0 {
			text = contents(as, mm.Range{Start: p.Args.Start, End: min(p.Env.End, p.Args.Start+platform.PageSize)})
			if end := bytes.IndexByte(text, 0); end >= 0 {
				text = text[:end+1]
			}
		}
		r.Printf("%s", text)
	})
	return nil
}

func showEnvironment(r reading) error {
	withMemory(r.t, func(as *mm.AddressSpace) { r.Printf("%s", contents(as, as.Program().Env)) })
	return nil
}

func showAuxv(r reading) error {
	withMemory(r.t, func(as *mm.AddressSpace) { r.Printf("%s", guest.SliceBytes(as.Program().Auxv)) })
	return nil
}

// An origin is the last three fields of a line of maps.
type origin struct {
	dev  vfs.Device
	ino  uint64
	name string
}

func showMaps(r reading) error {
	eachMapping(r, func(*mm.AddressSpace, mm.Mapping) {})
	return nil
}

// eachMapping writes each line of maps, and lets more add to it.
func eachMapping(r reading, more func(*mm.AddressSpace, mm.Mapping)) {
	withMemory(r.t, func(as *mm.AddressSpace) {
		heap, stack := as.Heap(), as.Program().Stack
		var file *vfs.File
		var ofFile origin
		for _, m := range as.Mappings() {
			var o origin
			switch {
			case m.File != nil:
				if m.File != file {
					file, ofFile = m.File, originOf(r.caller, m.File)
				}
				o = ofFile
			case m.Flags.Has(mm.Shared):
				o.name = "/dev/zero (deleted)"
			case m.Flags.Has(mm.VDSO):
				o.name = "[vdso]"
			case m.Contains(stack):
				o.name = "[stack]"
			case m.Start < heap.End && m.End > heap.Start:
				o.name = "[heap]"
			}
			line := fmt.Sprintf("%08x-%08x %s %08x %02x:%02x %d ", uint64(m.Start), uint64(m.End), rights(m),
				m.Offset, unix.Major(uint64(o.dev)), unix.Minor(uint64(o.dev)), o.ino)
			if o.name == "" {
				r.Printf("%s\n", line)
			} else {
				r.Printf("%-72s %s\n", line, o.name)
			}
			more(as, m)
		}
	})
}

func originOf(c vfs.Caller, file *vfs.File) origin {
	// A file that the host has taken away still has its name.
	stat, _ := file.Inode().Stat(c)
	return origin{stat.Dev, stat.Ino, strings.ReplaceAll(pathFor(c, file.Location()), "\n", `\012`)}
}

func rights(m mm.Mapping) []byte {
	text := []byte("---p")
	for i, letter := range []byte("rwx") {
		if m.Prot&(1<<i) != 0 {
			text[i] = letter
		}
	}
	if m.Flags.Has(mm.Shared) {
		text[3] = 's'
	}
	return text
}

// A footprint is what stat, statm and status tell of memory, in bytes. It is
// zero for a zombie.
type footprint struct {
	mm.Usage
	mm.Residence
	program    mm.Program
	size, peak uint64
}

func footprintOf(t *kernel.Task) (f footprint) {
	withMemory(t, func(as *mm.AddressSpace) {
		f.Usage, f.peak = as.Usage()
		f.Residence, f.program = as.Residence(), as.Program()
		f.size, f.peak = f.Total+f.Stack, f.peak+f.Stack
	})
	return f
}

// programCode is the part of Code that is the executable's own.
func (f footprint) programCode() uint64 {
	return min(uint64(f.program.Code.End.RoundUp()-f.program.Code.Start.RoundDown()), f.Code)
}

func showStatm(r reading) error {
	const page = platform.PageSize
	f := footprintOf(r.t)
	r.Printf("%d %d %d %d 0 %d 0\n", f.size/page, f.Resident()/page, (f.File+f.Shared)/page, f.programCode()/page, (f.Data+f.Stack)/page)
	return nil
}
