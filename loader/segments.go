package loader

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// A piece is one mapping of a program, at the file's own addresses.
type piece struct {
	platform.Range
	prot   platform.Prot
	zeros  bool
	offset uint64
}

// pieces returns mappings that, made in order, lay the segments out.
func (f *elfFile) pieces() []piece {
	var all []piece
	for _, s := range f.segments {
		start := s.Start.RoundDown()
		if s.fileEnd > s.Start {
			all = addPiece(all, piece{
				Range: platform.Range{Start: start, End: s.fileEnd.RoundUp()},
				prot:  s.prot, offset: s.offset - uint64(s.Start-start),
			})
			start = s.fileEnd.RoundUp()
		}
		if end := s.End.RoundUp(); start < end {
			all = append(all, piece{
				Range: platform.Range{Start: start, End: end},
				prot:  s.prot | platform.ProtRead | platform.ProtWrite, zeros: true,
			})
		}
	}
	return all
}

// addPiece saves a platform call in the usual layout, where the code lies
// between two read-only segments: they become one mapping beneath it.
func addPiece(all []piece, p piece) []piece {
	if n := len(all); n >= 2 {
		first, between := &all[n-2], all[n-1]
		if !first.zeros && first.prot == p.prot && first.End == between.Start && between.End == p.Start &&
			p.offset-first.offset == uint64(p.Start-first.Start) {
			first.End = p.End
			return all
		}
	}
	return append(all, p)
}

// mapSegments maps an executable, adding bias to its addresses.
func mapSegments(as *mm.AddressSpace, c mm.Caller, e *executable, bias guest.Addr) error {
	for _, p := range e.elf.pieces() {
		req := mm.Request{Addr: p.Start + bias, Length: p.Len(), Placement: mm.Replacing, Prot: p.prot}
		if !p.zeros {
			req.File, req.Backing, req.Offset = e.file, e.backing, p.offset
		}
		if _, err := as.Map(c, req); err != nil {
			return fmt.Errorf("cannot map %d bytes at %v: %w", req.Length, req.Addr, err)
		}
	}
	return nil
}

// clearTails follows mapSegments. The page where a segment's zeros begin shows whatever follows in the file.
func clearTails(as *mm.AddressSpace, e *executable, bias guest.Addr) error {
	var zeros [platform.PageSize]byte
	for _, s := range e.elf.segments {
		if s.Start < s.fileEnd && s.fileEnd < s.End && s.prot&platform.ProtWrite != 0 {
			if _, err := as.CopyOut(s.fileEnd+bias, zeros[:s.fileEnd.RoundUp()-s.fileEnd]); err != nil {
				return refusal(unix.ENOEXEC, "the file ends before its segments do")
			}
		}
	}
	return nil
}

// codeAndData returns the ranges that /proc/PID/stat reports.
func (f *elfFile) codeAndData(bias guest.Addr) (code, data platform.Range) {
	for _, s := range f.segments {
		if s.prot&platform.ProtExec != 0 {
			if code.Start == 0 {
				code.Start = s.Start + bias
			}
			code.End = s.fileEnd + bias
		}
		data = platform.Range{Start: s.Start + bias, End: s.fileEnd + bias}
	}
	return code, data
}
