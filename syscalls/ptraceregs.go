package syscalls

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

// A registerSet is one of NT_*.
type registerSet uint32

const (
	generalSet registerSet = unix.NT_PRSTATUS
	floatSet   registerSet = unix.NT_PRFPREG
	xsaveSet   registerSet = unix.NT_X86_XSTATE

	registerSize = 8
	generalSize  = uint64(unsafe.Sizeof(platform.Registers{}))
	floatSize    = 512

	// Offsets in struct user.
	userDebugRegisters, userSize = 848, 912
)

func (c traceCall) registers(request traceRequest) (err error) {
	switch request {
	case unix.PTRACE_GETREGS, unix.PTRACE_SETREGS:
		_, err = c.transferSet(generalSet, iovec{c.data, generalSize}, request == unix.PTRACE_SETREGS)
	case unix.PTRACE_GETFPREGS, unix.PTRACE_SETFPREGS:
		_, err = c.transferSet(floatSet, iovec{c.data, floatSize}, request == unix.PTRACE_SETFPREGS)
	case unix.PTRACE_GETREGSET, unix.PTRACE_SETREGSET:
		p := guest.Ptr[iovec](c.data)
		buffer, err := p.Load(c.t)
		if err != nil {
			return err
		}
		if buffer.Len, err = c.transferSet(registerSet(c.addr), buffer, request == unix.PTRACE_SETREGSET); err != nil {
			return err
		}
		return p.Store(c.t, buffer)
	case unix.PTRACE_PEEKUSR:
		return c.peekUser()
	case unix.PTRACE_POKEUSR:
		return c.pokeUser()
	case unix.PTRACE_ARCH_PRCTL:
		return c.segmentBase()
	default:
		return unix.EIO
	}
	return err
}

func (c traceCall) readSet(set registerSet) ([]byte, error) {
	switch set {
	case generalSet:
		r, err := c.tracee.Registers()
		return guest.Bytes(&r), err
	case floatSet, xsaveSet:
		area, err := c.tracee.XSAVEArea()
		if err == nil && set == floatSet {
			area = area[:floatSize]
		}
		return area, err
	}
	return nil, unix.EINVAL
}

// transferSet returns how much of buffer it used.
func (c traceCall) transferSet(set registerSet, buffer iovec, write bool) (uint64, error) {
	if buffer.Len%registerSize != 0 {
		return 0, unix.EINVAL
	}
	data, err := c.readSet(set)
	if err != nil {
		return 0, err
	}
	size := min(buffer.Len, uint64(len(data)))
	if !write {
		_, err := c.t.CopyOut(buffer.Base, data[:size])
		return size, err
	}
	if _, err := c.t.CopyIn(buffer.Base, data[:size]); err != nil {
		return 0, err
	}
	switch {
	case set == generalSet:
		return size, c.tracee.SetRegisters(0, data)
	case size < floatSize:
		return 0, unix.EINVAL
	}
	return size, c.tracee.SetXSAVEArea(data[:size])
}

func (c traceCall) peekUser() (err error) {
	offset := uint64(c.addr)
	if offset%registerSize != 0 || offset >= userSize {
		return unix.EIO
	}
	var word uint64
	if offset < generalSize {
		data, err := c.readSet(generalSet)
		if err != nil {
			return err
		}
		word = binary.LittleEndian.Uint64(data[offset:])
	} else if offset >= userDebugRegisters {
		if word, err = c.tracee.DebugRegister(int(offset-userDebugRegisters) / registerSize); err != nil {
			return err
		}
	}
	return guest.Ptr[uint64](c.data).Store(c.t, word)
}

func (c traceCall) pokeUser() error {
	switch offset := uint64(c.addr); {
	case offset%registerSize != 0 || offset >= userSize:
	case offset < generalSize:
		return c.tracee.SetRegisters(int(offset), guest.Bytes(&c.data))
	case offset >= userDebugRegisters:
		return c.tracee.SetDebugRegister(int(offset-userDebugRegisters)/registerSize, uint64(c.data))
	}
	return unix.EIO
}

func (c traceCall) segmentBase() error {
	option, offset := archOption(c.data), unsafe.Offsetof(platform.Registers{}.Fs_base)
	if option == archSetGS || option == archGetGS {
		offset = unsafe.Offsetof(platform.Registers{}.Gs_base)
	}
	switch option {
	case archSetFS, archSetGS:
		if c.addr >= platform.MaxSegmentBase {
			return unix.EPERM
		}
		return c.tracee.SetRegisters(int(offset), guest.Bytes(&c.addr))
	case archGetFS, archGetGS:
		c.addr, c.data = guest.Addr(offset), c.addr
		return c.peekUser()
	}
	return unix.EINVAL
}
