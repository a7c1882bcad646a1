// Package coredump writes a process as an ELF core file. It is not an API.
//
// What goes in follows Linux's default coredump_filter: anonymous memory, the
// pages of files that the process has changed, and the first page of each ELF file.
package coredump

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"unsafe"

	"gvisor.dev/gvisor/pkg/abi/linux"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A Dump is a process whose threads have all stopped.
type Dump struct {
	Process
	// Threads starts with the one that took the signal.
	Threads []Thread

	// Caller is that thread, and Thread its processor context.
	Caller vfs.Caller
	Thread platform.Thread
	Memory *mm.AddressSpace
	FS     *vfs.Context

	// Limit is RLIMIT_CORE. Holes do not count against it.
	Limit uint64
	// Abandoned is asked now and then.
	Abandoned func() bool
}

var errCutShort = errors.New("the core dump was cut short")

const chunkSize = 256 << 10

// A segment is a mapping, and how much of its start is dumped.
type segment struct {
	mm.Mapping
	size uint64
}

// Write fills an empty file. After an error that holds the start of the dump.
func (d *Dump) Write(file *vfs.File) error {
	var segments []segment
	for _, m := range d.Memory.Mappings() {
		segments = append(segments, segment{m, d.sizeOf(m)})
	}
	// The count of program headers has 16 bits, and its highest value is reserved.
	segments = segments[:min(len(segments), 0xfffd)]
	head, offset := headers(segments, d.notes(segments))
	out := writer{Dump: d, file: file, room: d.Limit, buffer: make([]byte, chunkSize)}
	if err := out.write(head, 0); err != nil {
		return err
	}
	for _, s := range segments {
		if err := out.segment(s, offset); err != nil {
			return err
		}
		offset += s.size
	}
	if out.end < offset {
		return out.write([]byte{0}, offset-1)
	}
	return nil
}

func (d *Dump) sizeOf(m mm.Mapping) uint64 {
	const readExecute = platform.ProtRead | platform.ProtExec
	switch {
	case m.Flags.Has(mm.DontDump):
		return 0
	case m.File == nil && m.Prot == 0 && !d.hasPages(m):
		return 0
	case m.File == nil:
		return m.Len()
	case !m.File.TryHold():
		return 0
	}
	defer m.File.Release()
	if m.Flags.Has(mm.Shared) {
		// A file that has no name is shared memory.
		if stat, err := m.File.Stat(d.Caller); err == nil && stat.Nlink == 0 {
			return m.Len()
		}
	} else if m.Prot&platform.ProtWrite != 0 || m.Prot == platform.ProtRead && d.differsFromFile(m) {
		return m.Len()
	}
	magic := make([]byte, len(elfMagic))
	if _, err := d.Memory.CopyIn(m.Start, magic); err == nil && m.Offset == 0 && m.Prot&^readExecute == 0 && string(magic) == elfMagic {
		return platform.PageSize
	}
	return 0
}

// hasPages tells inaccessible memory from a mere reservation, by its first page.
func (d *Dump) hasPages(m mm.Mapping) bool {
	nodes, err := d.Memory.Locate([]mm.Addr{m.Start})
	return err == nil && nodes[0] == 0
}

// differsFromFile finds what the dynamic linker wrote and then protected.
func (d *Dump) differsFromFile(m mm.Mapping) bool {
	size := min(m.Len(), chunkSize)
	inMemory, inFile := make([]byte, size), make([]byte, size)
	for done := uint64(0); done < m.Len() && !d.Abandoned(); done += size {
		n, _ := d.Memory.CopyIn(m.Start+mm.Addr(done), inMemory[:min(size, m.Len()-done)])
		got, err := m.File.ReadAt(d.Caller, inFile[:n], int64(m.Offset+done))
		if clear(inFile[got:n]); err != nil || !bytes.Equal(inMemory[:n], inFile[:n]) {
			return true
		}
		if got < n || n == 0 {
			break
		}
	}
	return false
}

const elfMagic = "\x7fELF"

// headers returns all that precedes the memory, and where that starts.
func headers(segments []segment, notes []byte) (head []byte, start uint64) {
	const (
		headerSize, entrySize = uint64(unsafe.Sizeof(linux.ElfHeader64{})), uint64(unsafe.Sizeof(linux.ElfProg64{}))

		typeCore, machineX8664, kindLoad, kindNote = 4, 62, 1, 4
	)
	header := linux.ElfHeader64{
		Type: typeCore, Machine: machineX8664, Version: 1, Phoff: headerSize,
		Ehsize: uint16(headerSize), Phentsize: uint16(entrySize), Phnum: uint16(len(segments) + 1),
	}
	copy(header.Ident[:], elfMagic+"\x02\x01\x01") // 64 bits, little-endian, version 1
	notesAt := headerSize + entrySize*uint64(header.Phnum)
	start = uint64(mm.Addr(notesAt + uint64(len(notes))).RoundUp())
	entries := []linux.ElfProg64{{Type: kindNote, Off: notesAt, Filesz: uint64(len(notes)), Align: 4}}
	offset := start
	for _, s := range segments {
		// ELF has the three rights in the opposite order.
		rights := uint32(s.Prot&platform.ProtRead<<2 | s.Prot&platform.ProtWrite | s.Prot&platform.ProtExec>>2)
		entries = append(entries, linux.ElfProg64{
			Type: kindLoad, Flags: rights, Off: offset, Vaddr: uint64(s.Start), Filesz: s.size, Memsz: s.Len(), Align: platform.PageSize,
		})
		offset += s.size
	}
	return slices.Concat(guest.Bytes(&header), guest.SliceBytes(entries), notes), start
}

type writer struct {
	*Dump
	file      *vfs.File
	room, end uint64
	buffer    []byte
}

func (w *writer) write(data []byte, offset uint64) error {
	fits := data[:min(uint64(len(data)), w.room)]
	for done := 0; done < len(fits); {
		n, err := w.file.WriteAt(w.Caller, fits[done:], int64(offset)+int64(done))
		if err != nil {
			return err
		}
		if done += n; n == 0 {
			return io.ErrShortWrite
		}
	}
	if w.room, w.end = w.room-uint64(len(fits)), offset+uint64(len(fits)); len(fits) < len(data) {
		return errCutShort
	}
	return nil
}

// segment leaves a hole for each page of zeros.
func (w *writer) segment(s segment, offset uint64) error {
	var zeros [platform.PageSize]byte
	for done := uint64(0); done < s.size; done += chunkSize {
		if w.Abandoned() {
			return errCutShort
		}
		data := w.read(s, s.Start+mm.Addr(done), min(chunkSize, s.size-done))
		for start, end := 0, 0; start < len(data); start = end + platform.PageSize {
			for end = start; end < len(data) && !bytes.Equal(data[end:end+platform.PageSize], zeros[:]); {
				end += platform.PageSize
			}
			if end == start {
				continue
			}
			if err := w.write(data[start:end], offset+done+uint64(start)); err != nil {
				return err
			}
		}
	}
	return nil
}

// read returns the pages at addr, up to the first that cannot be read.
func (w *writer) read(s segment, addr mm.Addr, size uint64) []byte {
	// Reading a vast reservation would fill the host with page tables. The price
	// of asking first is that what the host has swapped out is left out.
	const vast = 256 << 20
	if s.size >= vast && s.File == nil && !s.Flags.Has(mm.Shared) {
		var pages []mm.Addr
		for page := addr; page < addr+mm.Addr(size); page += platform.PageSize {
			pages = append(pages, page)
		}
		if nodes, err := w.Memory.Locate(pages); err == nil && !slices.Contains(nodes, 0) {
			return nil
		}
	}
	n, err := w.Memory.CopyIn(addr, w.buffer[:size])
	if err != nil && s.Prot&(platform.ProtRead|platform.ProtWrite) == 0 {
		n, _ = w.Memory.ForceIn(w.Thread, addr, w.buffer[:size])
	}
	return w.buffer[:n&^(platform.PageSize-1)]
}
