package syscalls

import (
	"fmt"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/loader"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/socket"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// A parameter is what a trace needs of the type of a handler's parameter, or result.
type parameter interface {
	// show adds a register to the decoder's text.
	show(d *Decoder, register uint64)
	// codes is nil unless the parameter picks one of a syscall's operations.
	codes() guest.Names
	// code is that operation, if this is the i'th of the arguments.
	code(args *kernel.SyscallArgs, i int) uint64
}

// An argument is a type that needs guest memory, or the rest of the call, to show itself.
// Any other shows as its String, or as a number.
type argument interface{ show(d *Decoder) }

// typed is the parameter of a T.
type typed[T word] struct{}

func (p typed[T]) show(d *Decoder, register uint64) {
	if names := p.codes(); names != nil {
		d.code = codeName(names, p.code(&d.registers, d.index))
		d.add(d.code)
		return
	}
	value := T(register)
	// Switching on the zero spares the commonest types an allocation.
	if zero := any(T(0)); !d.showCommon(zero, uint64(value)) {
		switch zero.(type) {
		case argument:
			any(value).(argument).show(d)
		case fmt.Stringer:
			d.add(any(value).(fmt.Stringer).String())
		default:
			if value < 0 {
				d.text = strconv.AppendInt(d.text, int64(value), 10)
			} else {
				d.text = strconv.AppendUint(d.text, uint64(value), 10)
			}
		}
	}
}

// showCommon shows the types that are only names, and those of other packages.
func (d *Decoder) showCommon(zero any, value uint64) bool {
	switch zero := zero.(type) {
	case vfs.FD, xattrFD:
		d.descriptor(vfs.FD(value))
	case guest.Path, followedPath, unfollowedPath:
		d.path(guest.Path(value))
	case guest.String:
		d.string(guest.String(value))
	case guest.Ptr[[2]vfs.FD]:
		d.descriptorPair(guest.Ptr[[2]vfs.FD](value))
	case guest.Ptr[unix.WaitStatus]:
		d.waitStatus(guest.Ptr[unix.WaitStatus](value))
	case guest.Ptr[unix.OpenHow]:
		d.openHow(guest.Ptr[unix.OpenHow](value))
	case guest.Ptr[cloneArgs]:
		d.cloneArgs(guest.Addr(value))
	case guest.Addr, loader.StringList, nodeMask:
		d.address(guest.Addr(value))
	case pointer:
		d.structure(zero, guest.Addr(value))
	case vfs.OpenFlags:
		if !d.hasPath {
			d.text = descriptorFlagNames.AppendFlags(d.text, value)
		}
		return !d.hasPath
	case kernel.CloneFlags:
		d.add(cloneWord(value).String())
	case execFlags:
		d.add(atFlags(value).String())
	case kernel.WaitFlags:
		d.text = waitFlagNames.AppendFlags(d.text, value)
	case randomFlags:
		d.text = randomFlagNames.AppendFlags(d.text, value)
	case kernel.Resource:
		d.text = resources.AppendName(d.text, value)
	case clockID:
		d.text = clockIDs.AppendName(d.text, value)
	case maskChange:
		d.text = maskChanges.AppendName(d.text, value)
	case optionLevel:
		d.text = optionLevels.AppendName(d.text, value)
	default:
		return false
	}
	return true
}

func (typed[T]) codes() guest.Names {
	switch any(T(0)).(type) {
	case vfs.IoctlRequest:
		return ioctlRequests
	case fcntlCommand:
		return fcntlCommands
	case prctlOption:
		return prctlOptions
	case archOption:
		return archOptions
	case optionName:
		return socketOptions
	case socket.Family:
		return addressFamilies
	case mm.Advice:
		return advices
	case traceRequest:
		return traceRequests
	case keyctlCommand:
		return keyctlCommands
	case seccompOp:
		return seccompOps
	case epollOp:
		return epollOps
	}
	return nil
}

func (typed[T]) code(args *kernel.SyscallArgs, i int) uint64 {
	code := args[i]
	if unsafe.Sizeof(T(0)) == 4 {
		code = uint64(uint32(code))
	}
	if _, leveled := any(T(0)).(optionName); leveled {
		code |= args[i-1] << 32
	}
	return code
}
