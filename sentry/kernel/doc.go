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
// Only a task's Runner may use its thread. A tracer, or anyone else who needs
// that, sends it an errand.
//
// # Lock order
//
//  1. Locks of files, terminals and futexes, under which signals may be sent
//     and tasks looked up
//  2. processTimers.mu, POSIXTimer.mu, Timer.mu, in that order
//  3. Kernel.mu: ids, and the tree of processes, groups, sessions and tracers
//  4. Process.mu: threads, signals and stops; only one process at a time
//  5. actionTable.mu, alarmClock.mu, a descriptor table's lock, the platform's
//     locks, or the waiter queue of a signalfd or a pidfd, whose listeners
//     send no signal
//
// No lock of this package is held while guest memory is copied, a file or an
// address space is released, or a Terminal is called.
package kernel
