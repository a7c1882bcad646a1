package coredump

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

// IDs is who a process or a thread is, in its own PID namespace.
type IDs struct{ Own, Parent, Group, Session int32 }

// Process is what the notes say of the whole process.
type Process struct {
	IDs
	UID, GID uint32
	Name     string
	Nice     int8
	Signal   unix.Signal
	// SignalInfo is a whole siginfo_t.
	SignalInfo  []byte
	ChildrenCPU platform.CPUTime
}

// Thread is what the notes say of one thread.
type Thread struct {
	TID              int32
	Pending, Blocked uint64
	CPU              platform.CPUTime
	Registers        platform.Registers
	// XSAVEArea is nil if the host has killed the thread.
	XSAVEArea []byte
}

// threadStatus is struct elf_prstatus.
type threadStatus struct {
	signal, _, _     int32
	currentSignal    int32
	pending, blocked uint64
	ids              IDs
	times            [4]unix.Timeval
	registers        platform.Registers
	hasFP            int64
}

// processInfo is struct elf_prpsinfo.
type processInfo struct {
	_, state, _ byte
	nice        int8
	_           [12]byte
	uid, gid    uint32
	ids         IDs
	name        [16]byte
	arguments   [80]byte
}

const noteAuxv, noteSignal, noteFiles = 6, 0x53494749, 0x46494c45

type noteList []byte

func (l *noteList) add(owner string, kind uint32, data []byte) {
	for _, word := range []uint32{uint32(len(owner) + 1), uint32(len(data)), kind} {
		*l = binary.LittleEndian.AppendUint32(*l, word)
	}
	for _, part := range [][]byte{[]byte(owner + "\x00"), data} {
		*l = append(append(*l, part...), make([]byte, -len(part)&3)...)
	}
}

func (d *Dump) notes(segments []segment) (list noteList) {
	for i, t := range d.Threads {
		status := threadStatus{
			signal: int32(d.Signal), currentSignal: int32(d.Signal), pending: t.Pending, blocked: t.Blocked, ids: d.IDs, registers: t.Registers,
			times: [4]unix.Timeval{
				unix.NsecToTimeval(int64(t.CPU.User)), unix.NsecToTimeval(int64(t.CPU.System)),
				unix.NsecToTimeval(int64(d.ChildrenCPU.User)), unix.NsecToTimeval(int64(d.ChildrenCPU.System)),
			},
		}
		if status.ids.Own = t.TID; t.XSAVEArea != nil {
			status.hasFP = 1
		}
		list.add("CORE", unix.NT_PRSTATUS, guest.Bytes(&status))
		if i == 0 {
			list.add("CORE", unix.NT_PRPSINFO, guest.Bytes(d.processInfo()))
			list.add("CORE", noteSignal, d.SignalInfo)
			list.add("CORE", noteAuxv, guest.SliceBytes(d.Memory.Program().Auxv))
			list.add("CORE", noteFiles, d.files(segments))
		}
		if t.XSAVEArea != nil {
			const legacySize = 512
			list.add("CORE", unix.NT_PRFPREG, t.XSAVEArea[:legacySize])
			list.add("LINUX", unix.NT_X86_XSTATE, t.XSAVEArea)
		}
	}
	return list
}

func (d *Dump) processInfo() *processInfo {
	info := &processInfo{state: 'R', nice: d.Nice, uid: d.UID, gid: d.GID, ids: d.IDs}
	copy(info.name[:len(info.name)-1], d.Name)
	args := d.Memory.Program().Args
	text := make([]byte, min(args.Len(), uint64(len(info.arguments)-1)))
	n, _ := d.Memory.CopyIn(args.Start, text)
	copy(info.arguments[:], bytes.ReplaceAll(text[:n], []byte{0}, []byte{' '}))
	return info
}

// files is NT_FILE. Like Linux's it stops at 4 MiB.
func (d *Dump) files(segments []segment) []byte {
	words, names := []uint64{0, platform.PageSize}, []byte{}
	for _, s := range segments {
		if s.File != nil && len(names) < 4<<20 {
			words[0]++
			words = append(words, uint64(s.Start), uint64(s.End), s.Offset/platform.PageSize)
			names = append(append(names, d.pathOf(s.Mapping)...), 0)
		}
	}
	return append(guest.SliceBytes(words), names...)
}

func (d *Dump) pathOf(m mm.Mapping) string { return d.FS.PathOf(m.File.Location()) }
