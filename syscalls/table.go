// Package syscalls is the table of Linux's syscalls, and their handlers, a file
// for each family. It is not an API.
//
// A handler decodes, checks, and calls a subsystem. Its parameters have real
// types, which know how to print themselves, so that one table drives dispatch,
// tracing, experiments and the listing.
//
// Each file of handlers starts with their entries, and families.go puts those together.
// The files named show*.go turn arguments into text, for package observer.
package syscalls

import (
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// A word is a type that travels in a register. Converting to a 32-bit type
// drops the upper half, as Linux does for an int.
type word interface {
	~int | ~int32 | ~uint32 | ~int64 | ~uint64
}

// An entry is one implemented syscall.
type entry struct {
	number kernel.SyscallNumber
	call   func(t *kernel.Task, args kernel.SyscallArgs) (uint64, error)
	params []parameter
	result parameter
	limits string
}

// partial records what the handler leaves out, and what the guest gets instead.
func (e entry) partial(limits string) entry {
	e.limits = limits
	return e
}

func call0[R word](number kernel.SyscallNumber, handler func(*kernel.Task) (R, error)) entry {
	return entry{
		number: number, result: typed[R]{},
		call: func(t *kernel.Task, _ kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t)
			return uint64(r), err
		},
	}
}

func call1[A, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]))
			return uint64(r), err
		},
	}
}

func call2[A, B, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A, B) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}, typed[B]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]), B(a[1]))
			return uint64(r), err
		},
	}
}

func call3[A, B, C, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A, B, C) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}, typed[B]{}, typed[C]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]), B(a[1]), C(a[2]))
			return uint64(r), err
		},
	}
}

func call4[A, B, C, D, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A, B, C, D) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}, typed[B]{}, typed[C]{}, typed[D]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]), B(a[1]), C(a[2]), D(a[3]))
			return uint64(r), err
		},
	}
}

func call5[A, B, C, D, E, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A, B, C, D, E) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}, typed[B]{}, typed[C]{}, typed[D]{}, typed[E]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]), B(a[1]), C(a[2]), D(a[3]), E(a[4]))
			return uint64(r), err
		},
	}
}

func call6[A, B, C, D, E, F, R word](number kernel.SyscallNumber, handler func(*kernel.Task, A, B, C, D, E, F) (R, error)) entry {
	return entry{
		number: number, params: []parameter{typed[A]{}, typed[B]{}, typed[C]{}, typed[D]{}, typed[E]{}, typed[F]{}}, result: typed[R]{},
		call: func(t *kernel.Task, a kernel.SyscallArgs) (uint64, error) {
			r, err := handler(t, A(a[0]), B(a[1]), C(a[2]), D(a[3]), E(a[4]), F(a[5]))
			return uint64(r), err
		},
	}
}
