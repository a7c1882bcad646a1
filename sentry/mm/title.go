package mm

import "golang.org/x/sys/unix"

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
