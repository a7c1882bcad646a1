package syscalls

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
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
	show(d *decoder, register uint64)
	// codes is nil unless the parameter picks one of a syscall's operations.
	codes() constants
	// code is that operation, if this is the i'th of the arguments.
	code(args *kernel.SyscallArgs, i int) uint64
}

// An argument is a type that needs guest memory, or the rest of the call, to show itself.
// Any other shows as its String, or as a number.
type argument interface{ show(d *decoder) }

// typed is the parameter of a T.
type typed[T word] struct{}

func (p typed[T]) show(d *decoder, register uint64) {
	if names := p.codes(); names != nil {
		d.code = names.codeName(p.code(&d.registers, d.index))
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
func (d *decoder) showCommon(zero any, value uint64) bool {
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
			d.text = descriptorFlagNames.appendFlags(d.text, value)
		}
		return !d.hasPath
	case kernel.CloneFlags:
		d.add(cloneWord(value).String())
	case execFlags:
		d.add(atFlags(value).String())
	case kernel.WaitFlags:
		d.text = waitFlagNames.appendFlags(d.text, value)
	case randomFlags:
		d.text = randomFlagNames.appendFlags(d.text, value)
	case kernel.Resource:
		d.text = resources.appendName(d.text, value)
	case clockID:
		d.text = clockIDs.appendName(d.text, value)
	case maskChange:
		d.text = maskChanges.appendName(d.text, value)
	case optionLevel:
		d.text = optionLevels.appendName(d.text, value)
	default:
		return false
	}
	return true
}

func (typed[T]) codes() constants {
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

// A constant is a value that has a name.
type constant struct {
	value uint64
	name  string
}

type constants []constant

func (list constants) name(value uint64) (string, bool) {
	if i := slices.IndexFunc(list, func(c constant) bool { return c.value == value }); i >= 0 {
		return list[i].name, true
	}
	return "", false
}

// codeName is a name or else a number, which for a socket option has its level in the upper half.
func (list constants) codeName(code uint64) string {
	if name, ok := list.name(code); ok {
		return name
	}
	return "0x" + strconv.FormatUint(code, 16)
}

// parseCode undoes codeName.
func (list constants) parseCode(text string) (uint64, bool) {
	if i := slices.IndexFunc(list, func(c constant) bool { return strings.EqualFold(c.name, text) }); i >= 0 {
		return list[i].value, true
	}
	code, err := strconv.ParseUint(text, 0, 64)
	return code, err == nil
}

func (list constants) appendName(text []byte, value uint64) []byte {
	if name, ok := list.name(value); ok {
		return append(text, name...)
	}
	return strconv.AppendInt(text, int64(value), 10)
}

func (list constants) appendFlags(text []byte, value uint64) []byte {
	if value == 0 {
		return append(text, '0')
	}
	for _, c := range list {
		if value&c.value != 0 {
			text, value = append(append(text, c.name...), '|'), value&^c.value
		}
	}
	if value != 0 {
		return strconv.AppendUint(append(text, "0x"...), value, 16)
	}
	return text[:len(text)-1]
}
