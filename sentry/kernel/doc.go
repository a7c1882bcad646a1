// Package kernel is tasks, processes and signals. It is not an API.
//
// A Task is a guest thread, and runs on a platform.Runner of its own. Its
// methods are for that Runner alone, unless they say that anyone may call them.
// The methods of every other type are for anyone.
//
// An ordinary syscall takes no lock here. Whoever has a signal, a stop or a
// kill for a task sets its attention flag, which the task reads before it runs
// guest code and before it sleeps.
//
// # Lock order
//
//  1. Locks of files, terminals, timers and futexes, under which signals may be
//     sent and tasks looked up
//  2. Kernel.mu: ids, and the tree of processes, groups and sessions
//  3. Process.mu: threads, signals and stops; only one process at a time
//  4. actionTable.mu, a descriptor table's lock, or the waiter queue of a signalfd or a pidfd
//
// No lock of this package is held while guest memory is copied, a file or an
// address space is released, or a Terminal is called.
package kernel
