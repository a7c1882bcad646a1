package loader

import (
	"bytes"
	"fmt"
	"io"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// Values from the ELF specification. debug/elf has them too, but would bring
// DWARF and decompressors into the binary.
const (
	elfMagic = "\x7fELF"

	headerSize        = 64
	programHeaderSize = 56

	typeObject, typeExecutable, typeShared, typeCore = 1, 2, 3, 4

	machineAMD64 = 62

	segmentLoad, segmentInterpreter, segmentStack = 1, 3, 0x6474e551

	flagExec, flagWrite, flagRead = 1, 2, 4
)

// An elfFile is what the loader needs of an executable. Addresses are the
// file's own, before relocation.
type elfFile struct {
	relocatable     bool
	entry           guest.Addr
	segments        []segment
	span            platform.Range // the pages of all segments
	alignment       guest.Addr
	headers         guest.Addr
	headerCount     int
	interpreter     string
	executableStack bool
}

// A segment is a PT_LOAD: from fileEnd on it is zeros.
type segment struct {
	platform.Range
	fileEnd guest.Addr
	offset  uint64
	prot    platform.Prot
}

// A source is a file whose first bytes have been read.
type source struct {
	head []byte
	file io.ReaderAt
}

// read returns size bytes at offset, or nil if the file does not have them.
func (s source) read(offset, size uint64) []byte {
	if offset <= uint64(len(s.head)) && size <= uint64(len(s.head))-offset {
		return s.head[offset:][:size]
	}
	data := make([]byte, size)
	if n, _ := s.file.ReadAt(data, int64(offset)); n < len(data) {
		return nil
	}
	return data
}

// parseELF checks a file as Linux does. What Linux finds only once the old
// program is gone, and so answers with SIGSEGV, is EINVAL here.
func parseELF(s source) (*elfFile, error) {
	header, err := parseHeader(s.head)
	if err != nil {
		return nil, err
	}
	table := s.read(header.Phoff, uint64(header.Phnum)*programHeaderSize)
	if table == nil {
		return nil, refusal(unix.ENOEXEC, "the file ends before its program headers do")
	}
	headers := make([]linux.ElfProg64, header.Phnum)
	copy(guest.SliceBytes(headers), table)

	f := &elfFile{
		relocatable: header.Type == typeShared, entry: guest.Addr(header.Entry),
		alignment: platform.PageSize, headerCount: len(headers),
	}
	for i, h := range headers {
		switch h.Type {
		case segmentLoad:
			if err := f.addSegment(h); err != nil {
				return nil, fmt.Errorf("program header %d: %w", i, err)
			}
			if h.Off <= header.Phoff && header.Phoff-h.Off < h.Filesz {
				f.headers = guest.Addr(h.Vaddr + header.Phoff - h.Off)
			}
		case segmentInterpreter:
			if f.interpreter == "" {
				if f.interpreter, err = interpreterPath(s, h); err != nil {
					return nil, err
				}
			}
		case segmentStack:
			f.executableStack = h.Flags&flagExec != 0
		}
	}
	if len(f.segments) == 0 {
		return nil, refusal(unix.EINVAL, "it has no segment to load")
	}
	return f, nil
}

func parseHeader(head []byte) (linux.ElfHeader64, error) {
	const class, class32, encoding, bigEndian, maxTableSize = 4, 1, 5, 2, 64 << 10
	var h linux.ElfHeader64
	copy(guest.Bytes(&h), head)
	if h.Ident[encoding] == bigEndian && h.Machine != machineAMD64 {
		h.Machine = h.Machine>>8 | h.Machine<<8
	}
	var cause string
	switch {
	case len(head) == 0:
		cause = "the file is empty"
	case !bytes.HasPrefix(head, []byte(elfMagic)):
		cause = "it is neither an ELF executable nor a script that starts with #!"
	case len(head) < headerSize:
		cause = "the file ends inside its ELF header"
	case h.Machine != machineAMD64:
		cause = "it is built for " + machineName(h.Machine) + ", and the sandbox runs only x86-64"
	case h.Type == typeObject:
		cause = "it is an object file that has not been linked"
	case h.Type == typeCore:
		cause = "it is a core dump"
	case h.Type != typeExecutable && h.Type != typeShared:
		cause = fmt.Sprintf("ELF type %d is not executable", h.Type)
	case h.Phentsize != programHeaderSize && h.Ident[class] == class32:
		cause = "it is built for the x32 ABI, and the sandbox runs only x86-64"
	case h.Phentsize != programHeaderSize:
		cause = fmt.Sprintf("its program headers are %d bytes each, not %d", h.Phentsize, programHeaderSize)
	case h.Phnum == 0 || int(h.Phnum)*programHeaderSize > maxTableSize:
		cause = fmt.Sprintf("it claims %d program headers", h.Phnum)
	default:
		return h, nil
	}
	return h, refusal(unix.ENOEXEC, cause)
}

func machineName(machine uint16) string {
	names := map[uint16]string{
		3: "32-bit x86", 8: "MIPS", 20: "PowerPC", 21: "64-bit PowerPC", 22: "s390", 40: "32-bit ARM",
		43: "SPARC", 183: "arm64", 243: "RISC-V", 258: "LoongArch",
	}
	if name, ok := names[machine]; ok {
		return name
	}
	return fmt.Sprintf("ELF machine %d", machine)
}

func (f *elfFile) addSegment(h linux.ElfProg64) error {
	const limit = platform.MaxSegmentBase
	switch {
	case h.Filesz > h.Memsz:
		return refusal(unix.EINVAL, "the segment is larger in the file than in memory")
	case h.Vaddr > limit || h.Memsz > limit-h.Vaddr:
		return refusal(unix.EINVAL, "the segment lies outside the address space")
	case h.Filesz > 0 && (h.Off-h.Vaddr)%platform.PageSize != 0:
		return refusal(unix.EINVAL, "the segment's offset and address differ within a page")
	case h.Filesz > 0 && h.Off > limit:
		return refusal(unix.EINVAL, "the segment's offset lies outside any file")
	case h.Memsz == 0:
		return nil
	}
	start := guest.Addr(h.Vaddr)
	s := segment{
		Range:   platform.Range{Start: start, End: start + guest.Addr(h.Memsz)},
		fileEnd: start + guest.Addr(h.Filesz), offset: h.Off,
	}
	if h.Flags&flagRead != 0 {
		s.prot |= platform.ProtRead
	}
	if h.Flags&flagWrite != 0 {
		s.prot |= platform.ProtWrite
	}
	if h.Flags&flagExec != 0 {
		s.prot |= platform.ProtExec
	}
	if len(f.segments) == 0 {
		f.span.Start = start.RoundDown()
	}
	f.span = platform.Range{Start: min(f.span.Start, start.RoundDown()), End: max(f.span.End, s.End.RoundUp())}
	if h.Align&(h.Align-1) == 0 && h.Align < limit {
		f.alignment = max(f.alignment, guest.Addr(h.Align))
	}
	f.segments = append(f.segments, s)
	return nil
}

func interpreterPath(s source, h linux.ElfProg64) (string, error) {
	if h.Filesz < 2 || h.Filesz > unix.PathMax {
		return "", refusal(unix.ENOEXEC, fmt.Sprintf("its interpreter's name is %d bytes long", h.Filesz))
	}
	data := s.read(h.Off, h.Filesz)
	switch {
	case data == nil:
		return "", refusal(unix.EIO, "the file ends before its interpreter's name does")
	case data[len(data)-1] != 0:
		return "", refusal(unix.ENOEXEC, "its interpreter's name is not terminated")
	case data[0] == 0:
		return "", refusal(unix.ENOEXEC, "its interpreter's name is empty")
	}
	return unix.ByteSliceToString(data), nil
}
