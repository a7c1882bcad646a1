package mm

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Program says what execve put into an address space, and where.
type Program struct {
	Executable *vfs.File
	Code, Data Range
	Heap       Addr // where the break starts
	Stack      Addr // the first stack pointer
	Args, Env  Range
	Auxv       []uint64 // pairs of type and value
}

// SetProgram records what has been loaded, once, and holds its executable.
func (as *AddressSpace) SetProgram(p Program) {
	as.mu.Lock()
	defer as.mu.Unlock()
	p.Executable.Hold()
	as.program, as.brk = p, p.Heap
}

// Program returns what SetProgram recorded. Its Executable stays open as long
// as the address space has a user.
func (as *AddressSpace) Program() Program {
	as.mu.peek()
	defer as.mu.unpeek()
	return as.program
}

// MoveStrings lets move change where the program's arguments and environment are
// said to be. Neither may end before it starts.
func (as *AddressSpace) MoveStrings(move func(args, env *Range)) error {
	as.mu.Lock()
	defer as.mu.Unlock()
	args, env := as.program.Args, as.program.Env
	if move(&args, &env); args.End < args.Start || env.End < env.Start {
		return unix.EINVAL
	}
	as.program.Args, as.program.Env = args, env
	return nil
}
