package boot

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/abi/linux"

	"github.com/redoubt-sandbox/redoubt/loader"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// idleName is what ps shows for the init of a Process that is Idle.
const idleName = "redoubt-init"

// idleCode reaps orphans, and never ends. Once SIGCHLD is ignored the kernel reaps them
// by itself, and wait4 takes those that had exited before.
const idleCode = "" +
	"\x6a\x00\x6a\x00\x6a\x00\x6a\x01" + // push a struct sigaction with SIG_IGN
	"\x6a\x11\x5f" + //                     rdi = SIGCHLD
	"\x48\x89\xe6" + //                     rsi = rsp
	"\x31\xd2" + //                         rdx = 0
	"\x6a\x08\x41\x5a" + //                 r10 = 8
	"\x6a\x0d\x58\x0f\x05" + //             rt_sigaction
	"\x6a\xff\x5f" + //                     rdi = -1
	"\x31\xf6" + //                         rsi = 0
	"\x45\x31\xd2" + //                     r10 = 0
	"\x6a\x3d\x58\x0f\x05" + //             again: wait4
	"\x85\xc0\x79\xf7" + //                 if it found a child, go to again
	"\x6a\x22\x58\x0f\x05" + //             pause
	"\xeb\xf0" //                           go to again

// idleProgram is an ELF file of one segment.
func idleProgram() []byte {
	const base, headerSize, segmentSize = 0x400000, 64, 56
	const size = headerSize + segmentSize + uint64(len(idleCode))
	const executable, x8664, load, readAndExecute = 2, 62, 1, 5
	headers := struct {
		file    linux.ElfHeader64
		segment linux.ElfProg64
	}{
		linux.ElfHeader64{
			Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, // 64 bits, little-endian, version 1
			Type:  executable, Machine: x8664, Version: 1,
			Entry: base + headerSize + segmentSize, Phoff: headerSize, Ehsize: headerSize, Phentsize: segmentSize, Phnum: 1,
		},
		linux.ElfProg64{Type: load, Flags: readAndExecute, Vaddr: base, Filesz: size, Memsz: size, Align: 4096},
	}
	program, _ := binary.Append(nil, binary.LittleEndian, &headers) // Its size is fixed.
	return append(program, idleCode...)
}

// loadIdle needs no file of the container's, whose image may have no shell.
func (c *container) loadIdle(t *kernel.Task) (*kernel.Image, error) {
	inode, ops, err := c.changes.NewMemfd(t, tmpfs.MemfdOptions{})
	if err != nil {
		return nil, err
	}
	file := c.vfs.NewUnlinkedFile("/"+idleName, inode, unix.O_RDWR|vfs.LargeFile, ops)
	defer file.Release()
	if _, err := file.Write(t, idleProgram()); err != nil {
		return nil, err
	}
	return loader.Load(t, loader.Program{Path: idleName, File: file, Args: []string{idleName}})
}

// dismiss ends an idle init for a signal from outside that asks a program to end, and
// reports whether it did. The guest's own signals cannot.
func (p *process) dismiss(sig unix.Signal) bool {
	if !p.idle || sig != unix.SIGTERM && sig != unix.SIGINT && sig != unix.SIGHUP && sig != unix.SIGQUIT {
		return false
	}
	p.dismissed.Store(true)
	p.container.doomed.Store(true)
	p.guest.Kill()
	return true
}
