package mm

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// A hot syscall instruction is patched to reach the platform's SyscallEntry by
// way of a slot in a page nearby. No patch moves an instruction boundary that a
// thread could be stopped at, and each leaves a way to restart the syscall.
//
// Only read-only, private file mappings are patched, and never the file.

// A patch records the detour of one syscall.
type patch struct {
	origin Addr // the instruction that now jumps
	hop    Addr // a second jump on the way, or 0
	slot   Addr
	edits  []edit
	undo   edit // of the jump at origin
}

const (
	slotSize   = 32
	maxPatches = 512

	// reach is how far a 32-bit jump is trusted to go.
	reach = 1<<31 - 1<<20

	opJump, opShortJump, opMovEAX = 0xe9, 0xeb, 0xb8
	jumpSize, syscallSize         = 5, 2
)

// An edit replaces some bytes of code.
type edit struct {
	at   Addr
	code []byte
}

// PatchSyscall speeds up the syscall instruction that ends at next, and that has
// just asked for number. If the code does not lend itself, nothing changes.
func (as *AddressSpace) PatchSyscall(on platform.Thread, next Addr, number uint32) {
	as.mu.Lock()
	defer as.mu.Unlock()
	site := next - syscallSize
	text, ok := as.tree.at(site)
	if as.unpatched || !ok || text.File == nil || text.Flags.Has(Shared) || text.Prot != platform.ProtRead|platform.ProtExec || len(as.patches) == maxPatches {
		return
	}
	// All edits are in one page, so that discarding it undoes them together.
	page := make([]byte, platform.PageSize)
	if _, err := as.host.Read(site.RoundDown(), page); err != nil {
		return
	}
	p, ok := planPatch(page, site, number)
	if !ok {
		return
	}
	if p.slot, ok = as.freeSlot(on, site); !ok {
		return
	}
	var slot edit
	slot, p.edits = p.assemble(site, number, as.layout.SyscallEntry)
	jump := p.edits[len(p.edits)-1]
	p.undo = edit{jump.at, bytes.Clone(page[jump.at-site.RoundDown():][:len(jump.code)])}
	as.patches = append(slices.Clip(as.patches), p) // forks share the array
	if as.rewrite(on, slot) {
		as.rewrite(on, p.edits...)
	}
}

// Unpatch gives a debugger the program's own code, now and from now on.
func (as *AddressSpace) Unpatch(on platform.Thread) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.unpatch(on)
}

// unpatch leaves the slots and the hops, since a thread may be on its way through one.
func (as *AddressSpace) unpatch(on platform.Thread) {
	if as.unpatched {
		return
	}
	as.unpatched = true
	for _, p := range as.patches {
		m, _ := as.tree.at(p.origin)
		if m.Prot == platform.ProtRead|platform.ProtExec && !m.Flags.Has(Shared) && !slices.ContainsFunc(p.edits, as.lacks) {
			as.rewrite(on, p.undo)
		}
	}
}

// planPatch finds room for a 5-byte jump, which the syscall itself lacks.
func planPatch(page []byte, site Addr, number uint32) (patch, bool) {
	at := int(site - site.RoundDown())
	if !bytes.HasPrefix(page[at:], []byte{0x0f, 0x05}) {
		return patch{}, false
	}

	// Compilers pad with an 8-byte NOP, which ignores its last five bytes. They can
	// hold the jump, and the syscall becomes a short jump to them.
	nop := []byte{0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0}
	for start := max(at-128, 0) &^ 7; start+len(nop) <= len(page); start += 8 {
		distance := start + len(nop) - jumpSize - (at + syscallSize)
		if distance > 127 {
			break
		}
		if distance >= -128 && bytes.HasPrefix(page[start:], nop) {
			return patch{origin: site, hop: site + syscallSize + Addr(distance)}, true
		}
	}

	// Or the jump replaces a `mov $number, %eax` just before. Its bytes could also
	// be the end of a move to another register or to the stack, whose start shows.
	if at >= jumpSize+3 {
		before, mov := page[at-jumpSize-3:], page[at-jumpSize:at]
		longer := before[2]&0xf0 == 0x40 || before[0] == 0xc7 || before[1] == 0xc7
		if !longer && mov[0] == opMovEAX && binary.LittleEndian.Uint32(mov[1:]) == number {
			return patch{origin: site - jumpSize}, true
		}
	}
	return patch{}, false
}

// assemble returns the slot, and the edits that lead to it.
func (p patch) assemble(site Addr, number uint32, entry Addr) (slot edit, edits []edit) {
	le := binary.LittleEndian
	jump := func(from Addr) edit {
		return edit{from, le.AppendUint32([]byte{opJump}, uint32(p.slot-from-jumpSize))}
	}
	const leaSize = 7
	code := le.AppendUint32([]byte{0x4c, 0x8d, 0x1d}, uint32(site+syscallSize-p.slot-leaSize)) // lea next(%rip), %r11
	if p.hop != 0 {
		edits = []edit{jump(p.hop), {site, []byte{opShortJump, byte(p.hop - site - syscallSize)}}}
	} else {
		code, edits = le.AppendUint32(append(code, opMovEAX), number), []edit{jump(p.origin)}
	}
	code = le.AppendUint64(append(code, 0x48, 0xb9), uint64(entry)) // movabs $entry, %rcx
	return edit{p.slot, append(code, 0xff, 0xe1)}, edits            // jmp *%rcx
}

func near(a, b Addr) bool { return max(a, b)-min(a, b) < reach }

// freeSlot finds or maps a slot within reach of site.
func (as *AddressSpace) freeSlot(on platform.Thread, site Addr) (Addr, bool) {
	for _, p := range slices.Backward(as.patches) {
		if near(p.slot, site) {
			next := p.slot + slotSize
			if m, ok := as.tree.at(next); ok && !next.Aligned() && m.Flags.Has(PatchSlots) && m.Prot == platform.ProtRead|platform.ProtExec {
				return next, true
			}
			break
		}
	}
	// The page must not be where the guest expects free space: it goes above all
	// that mmap hands out, or below the executable.
	const margin = 1 << 20
	window := Range{Start: as.tree.arena.End, End: min(as.tree.arena.End+margin/2, as.layout.Max)}
	if code := as.program.Code; code.Contains(site) && !near(site, as.tree.arena.End) {
		window = Range{Start: as.layout.Min, End: max(code.Start.RoundDown(), margin) - margin}
	}
	if window.Start >= window.End {
		return 0, false
	}
	end, _, ok := as.tree.highestGap(window, platform.PageSize)
	m := Mapping{Range: Range{Start: end - platform.PageSize, End: end}, Prot: platform.ProtRead | platform.ProtExec, Flags: PatchSlots, maxProt: ProtAll}
	if !ok || !near(m.Start, site) || !as.hasRoom(m.Range) || as.tree.room() <= 0 {
		return 0, false
	}
	return m.Start, as.establish(on, m, platform.Anonymous) == nil
}

// rewrite edits one page of code. It is not executable meanwhile, so no thread
// sees half an instruction: one that runs there faults, and tries again.
func (as *AddressSpace) rewrite(on platform.Thread, edits ...edit) bool {
	page := Range{Start: edits[0].at.RoundDown(), End: edits[0].at.RoundDown() + platform.PageSize}
	if as.setRights(on, page, platform.ProtRead|platform.ProtWrite) != nil {
		return false
	}
	var err error
	for _, e := range edits {
		if err == nil {
			_, err = as.host.Write(e.at, e.code)
		}
	}
	return as.setRights(on, page, platform.ProtRead|platform.ProtExec) == nil && err == nil
}

// WasBeingPatched reports whether a fault on fetching the instruction at addr
// may be put down to a patch, so that the thread should try again.
func (as *AddressSpace) WasBeingPatched(addr Addr) bool {
	as.mu.RLock()
	defer as.mu.RUnlock()
	m, ok := as.tree.at(addr)
	return ok && m.Prot&platform.ProtExec != 0 && slices.ContainsFunc(as.patches, func(p patch) bool {
		return p.origin.RoundDown() == addr.RoundDown() || p.slot.RoundDown() == addr.RoundDown()
	})
}

// Undetoured takes an instruction pointer that is on a patch's detour back to
// its start, so that a signal handler sees only the program's own code.
func (as *AddressSpace) Undetoured(ip Addr) Addr {
	as.mu.RLock()
	defer as.mu.RUnlock()
	for _, p := range slices.Backward(as.patches) {
		if ip-p.slot >= slotSize && (p.hop == 0 || ip != p.hop) {
			continue
		}
		// The code may have been unmapped since, and its place used again.
		if !slices.ContainsFunc(p.edits, as.lacks) {
			return p.origin
		}
	}
	return ip
}

func (as *AddressSpace) lacks(e edit) bool {
	found := make([]byte, len(e.code))
	_, err := as.host.Read(e.at, found)
	return err != nil || !bytes.Equal(found, e.code)
}
