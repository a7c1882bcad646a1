package syscalls

import (
	"strconv"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// Codes are the operations of a syscall such as ioctl, which one of its arguments picks.
type Codes struct {
	parameter parameter
	index     int
}

// CodesOf reports false for a syscall that has no such argument, or no handler.
func CodesOf(number kernel.SyscallNumber) (Codes, bool) {
	if e := index(Services{})[number]; e != nil {
		for i, p := range e.params {
			if p.codes() != nil {
				return Codes{p, i}, true
			}
		}
	}
	return Codes{}, false
}

// Of returns the code that a call has.
func (c Codes) Of(args *kernel.SyscallArgs) uint64 { return c.parameter.code(args, c.index) }

// Example is the name of one of them.
func (c Codes) Example() string { return c.parameter.codes()[0].Name }

// Parse reads a code as a trace shows it.
func (c Codes) Parse(text string) (uint64, bool) {
	if code, ok := c.parameter.codes().Find(text); ok {
		return code, true
	}
	code, err := strconv.ParseUint(text, 0, 64)
	return code, err == nil
}

// codeName is a name or else a number, which for a socket option has its level in the upper half.
func codeName(names guest.Names, code uint64) string {
	if name, ok := names.Of(code); ok {
		return name
	}
	return "0x" + strconv.FormatUint(code, 16)
}
