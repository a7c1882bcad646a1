package loader

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A sample is a small position-independent executable, laid out as ld does.
type sample struct {
	header      linux.ElfHeader64
	programs    [5]linux.ElfProg64
	interpreter [16]byte
}

func newSample() *sample {
	s := &sample{header: linux.ElfHeader64{
		Type: typeShared, Machine: machineAMD64, Entry: 0x1010, Phoff: headerSize, Phentsize: programHeaderSize, Phnum: 5,
	}}
	copy(s.header.Ident[:], elfMagic+"\x02\x01\x01")
	copy(s.interpreter[:], "/lib/ld.so")
	s.programs = [...]linux.ElfProg64{
		{Type: segmentInterpreter, Off: headerSize + 5*programHeaderSize, Filesz: 11},
		{Type: segmentLoad, Flags: flagRead, Filesz: 0x500, Memsz: 0x500},
		{Type: segmentLoad, Flags: flagRead | flagExec, Off: 0x1000, Vaddr: 0x1000, Filesz: 0x100, Memsz: 0x100},
		{Type: segmentLoad, Flags: flagRead, Off: 0x2000, Vaddr: 0x2000, Filesz: 0x100, Memsz: 0x100},
		{Type: segmentLoad, Flags: flagRead | flagWrite, Off: 0x2e00, Vaddr: 0x3e00, Filesz: 0x100, Memsz: 0x2000},
	}
	return s
}

func parseBytes(data []byte) (*elfFile, error) {
	return parseELF(source{head: data[:min(len(data), 128)], file: bytes.NewReader(data)})
}

func TestUsualLayoutTakesFourMappings(t *testing.T) {
	f, err := parseBytes(guest.Bytes(newSample()))
	if err != nil {
		t.Fatal(err)
	}
	if f.interpreter != "/lib/ld.so" || f.headers != headerSize || f.span != (platform.Range{End: 0x6000}) {
		t.Errorf("parsed %+v", f)
	}
	const r, w, x = platform.ProtRead, platform.ProtWrite, platform.ProtExec
	want := []piece{
		{Range: platform.Range{Start: 0, End: 0x3000}, prot: r},
		{Range: platform.Range{Start: 0x1000, End: 0x2000}, prot: r | x, offset: 0x1000},
		{Range: platform.Range{Start: 0x3000, End: 0x4000}, prot: r | w, offset: 0x2000},
		{Range: platform.Range{Start: 0x4000, End: 0x6000}, prot: r | w, zeros: true},
	}
	if got := f.pieces(); !slices.Equal(got, want) {
		t.Errorf("pieces = %+v, want %+v", got, want)
	}
}

func checkRefusal(t *testing.T, err error, errno unix.Errno, cause string) {
	t.Helper()
	if !errors.Is(err, errno) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %v, want %v because of %q", err, errno, cause)
	}
}

func TestMalformedFilesNameTheirFault(t *testing.T) {
	for _, c := range []struct {
		cause  string
		errno  unix.Errno
		damage func(*sample)
	}{
		{"neither an ELF", unix.ENOEXEC, func(s *sample) { s.header.Ident[1] = 'e' }},
		{"built for arm64", unix.ENOEXEC, func(s *sample) { s.header.Machine = 183 }},
		{"built for 32-bit x86", unix.ENOEXEC, func(s *sample) { s.header.Ident[4], s.header.Machine = 1, 3 }},
		{"built for s390", unix.ENOEXEC, func(s *sample) { s.header.Ident[5], s.header.Machine = 2, 22<<8 }},
		{"x32", unix.ENOEXEC, func(s *sample) { s.header.Ident[4], s.header.Phentsize = 1, 0 }},
		{"not been linked", unix.ENOEXEC, func(s *sample) { s.header.Type = typeObject }},
		{"core dump", unix.ENOEXEC, func(s *sample) { s.header.Type = typeCore }},
		{"32 bytes each", unix.ENOEXEC, func(s *sample) { s.header.Phentsize = 32 }},
		{"claims 0 program", unix.ENOEXEC, func(s *sample) { s.header.Phnum = 0 }},
		{"claims 65535 program", unix.ENOEXEC, func(s *sample) { s.header.Phnum = 0xffff }},
		{"before its program headers", unix.ENOEXEC, func(s *sample) { s.header.Phoff = 1<<64 - 8 }},
		{"1 bytes long", unix.ENOEXEC, func(s *sample) { s.programs[0].Filesz = 1 }},
		{"1099511627776 bytes long", unix.ENOEXEC, func(s *sample) { s.programs[0].Filesz = 1 << 40 }},
		{"not terminated", unix.ENOEXEC, func(s *sample) { s.programs[0].Filesz = 5 }},
		{"before its interpreter's name", unix.EIO, func(s *sample) { s.programs[0].Off = 1 << 20 }},
		{"no segment", unix.EINVAL, func(s *sample) { s.header.Phnum = 1 }},
		{"header 2: the segment is larger", unix.EINVAL, func(s *sample) { s.programs[2].Memsz = 1 }},
		{"outside the address space", unix.EINVAL, func(s *sample) { s.programs[4].Memsz = 1<<64 - 1 }},
		{"differ within a page", unix.EINVAL, func(s *sample) { s.programs[2].Off++ }},
	} {
		s := newSample()
		c.damage(s)
		_, err := parseBytes(guest.Bytes(s))
		checkRefusal(t, err, c.errno, c.cause)
	}
}

func TestTruncatedFilesNameTheirFault(t *testing.T) {
	for size, cause := range map[int]string{0: "empty", 20: "inside its ELF header", 100: "before its program headers"} {
		_, err := parseBytes(guest.Bytes(newSample())[:size])
		checkRefusal(t, err, unix.ENOEXEC, cause)
	}
}

func TestDamagedFilesAreRefusedOrStayInTheirSpan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data := guest.Bytes(newSample())
		for at, value := range rapid.MapOfN(rapid.IntRange(0, len(data)-1), rapid.Byte(), 1, 8).Draw(t, "damage") {
			data[at] = value
		}
		f, err := parseBytes(data)
		if err != nil {
			if _, ok := errors.AsType[unix.Errno](err); !ok {
				t.Fatalf("%v has no errno", err)
			}
			return
		}
		for _, p := range f.pieces() {
			if p.Start < f.span.Start || p.Start >= p.End || p.End > f.span.End || (uint64(p.Start|p.End)|p.offset)%platform.PageSize != 0 {
				t.Fatalf("piece %+v of a file that spans %v", p, f.span)
			}
		}
	})
}
