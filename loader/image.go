package loader

import (
	"fmt"
	"math/rand/v2"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
)

const (
	// Linux's amounts of randomness, in bits of page number.
	programRandomBits = 28
	heapRandomBits    = 13

	// maxStackGap bounds the random distance from the strings to argc.
	maxStackGap = 8192

	// maxSecureStack keeps a caller from steering a privileged program's layout.
	maxSecureStack = 8 << 20
)

// A builder fills a new address space.
type builder struct {
	memory    *mm.AddressSpace
	caller    mm.Caller
	randomize bool

	// settle makes the mappings that have been asked for, all in one go.
	settle func() error
}

func buildImage(t *kernel.Task, p Program, main, interpreter *executable, s startup) (*kernel.Image, error) {
	memory, thread, err := t.Kernel().NewAddressSpace()
	if err != nil {
		return nil, refusal(unix.ENOMEM, fmt.Sprintf("cannot make an address space: %v", err))
	}
	b := builder{memory: memory, caller: t.MemoryCaller(), randomize: s.secure || t.Attributes().Personality&kernel.NoRandomize == 0}
	b.caller.Thread, b.caller.Courier, b.settle = thread, nil, func() error { return nil }
	if courier, ok := thread.(platform.Courier); ok {
		b.caller.Thread, b.settle = courier.Later(), courier.Settle
	}
	if s.secure {
		b.caller.MaxStack = min(b.caller.MaxStack, maxSecureStack)
	}
	if err := b.fill(p, main, interpreter, s); err != nil {
		thread.Release()
		memory.Release()
		return nil, err
	}
	return &kernel.Image{Memory: memory, Thread: thread, Credentials: s.credentials}, nil
}

func (b builder) fill(p Program, main, interpreter *executable, s startup) error {
	prot := platform.ProtRead | platform.ProtWrite
	if main.elf.executableStack {
		prot |= platform.ProtExec
	}
	top, err := b.memory.MapStack(b.caller, stackNeeded(p), prot, b.randomize)
	if err != nil {
		return fmt.Errorf("cannot map its stack: %w", err)
	}

	// A movable program and its heap go two thirds of the way up. A movable
	// program with no interpreter may be one, and leaves that place to others.
	heap := (b.memory.Layout().Max / 3 * 2).RoundDown()
	var base guest.Addr
	if interpreter != nil {
		base = heap + b.random(programRandomBits)
	}
	bias, err := b.place(main, base)
	if err != nil {
		return err
	}
	if interpreter != nil || !main.elf.relocatable {
		heap = main.elf.span.End + bias
	}
	s.vdso, s.entry = b.memory.Layout().VDSO.Start, main.elf.entry+bias
	s.headers, s.headerCount = main.elf.headers+bias, main.elf.headerCount

	start := s.entry
	if interpreter != nil {
		if s.interpreterBase, err = b.place(interpreter, 0); err != nil {
			return fmt.Errorf("its ELF interpreter %s: %w", main.elf.interpreter, err)
		}
		start = interpreter.elf.entry + s.interpreterBase
	}
	if start >= platform.MaxSegmentBase {
		return refusal(unix.EINVAL, "its entry point lies outside the address space")
	}

	if err := b.settle(); err != nil {
		return fmt.Errorf("cannot map it: %w", err)
	}
	if err := clearTails(b.memory, main, bias); err != nil {
		return err
	}
	if interpreter != nil {
		if err := clearTails(b.memory, interpreter, s.interpreterBase); err != nil {
			return fmt.Errorf("its ELF interpreter %s: %w", main.elf.interpreter, err)
		}
	}

	layout := mm.Program{Executable: main.file, Heap: heap + b.random(heapRandomBits)}
	layout.Code, layout.Data = main.elf.codeAndData(bias)
	var gap guest.Addr
	if b.randomize {
		gap = rand.N[guest.Addr](maxStackGap)
	}
	stack := buildStack(p, s, top, gap, &layout)
	if _, err := b.memory.CopyOut(layout.Stack, stack); err != nil {
		return refusal(unix.EINVAL, "a segment lies over its stack")
	}
	b.memory.SetProgram(layout)

	const interruptsEnabled = 0x200
	registers := b.caller.Thread.Registers()
	registers.Rip, registers.Rsp, registers.Eflags = uint64(start), uint64(layout.Stack), interruptsEnabled
	return nil
}

func (b builder) random(bits int) guest.Addr {
	if !b.randomize {
		return 0
	}
	return mm.RandomOffset(bits)
}

// place maps e and returns what it added to the file's addresses. A movable
// file goes near base or, if that is zero, where mmap would put it.
func (b builder) place(e *executable, base guest.Addr) (bias guest.Addr, err error) {
	if f := e.elf; f.relocatable {
		if base == 0 {
			slack := f.alignment - platform.PageSize
			if base, err = b.memory.FindFree(f.span.Len() + uint64(slack)); err != nil {
				return 0, fmt.Errorf("no room for its %d bytes: %w", f.span.Len(), err)
			}
			base += slack
		}
		bias = base&^(f.alignment-1) - f.span.Start
	}
	return bias, mapSegments(b.memory, b.caller, e, bias)
}
