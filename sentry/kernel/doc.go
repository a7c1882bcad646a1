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
// No lock of this package is held while guest memory is copied, a file or an
// address space is released, or a Terminal is called. docs/locks.md has the lock order.
package kernel
