package syscalls

import (
	"testing"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/auth"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/tmpfs"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/pipe"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const onlyPage = 1 << 20

// A onePage is a platform whose guest has one page of memory, and is a Go function.
type onePage struct {
	runners
	platform.AddressSpace
	platform.Thread
	memory    [platform.PageSize]byte
	registers platform.Registers
	guest     func()
}

func (*onePage) Layout() platform.Layout { return platform.Layout{Min: onlyPage, Max: 2 * onlyPage} }
func (p *onePage) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	return p, p, nil
}
func (*onePage) Map(platform.Thread, platform.Mapping) error { return nil }
func (*onePage) Release()                                    {}
func (*onePage) Interrupt()                                  {}
func (*onePage) OnDeath(func())                              {}
func (*onePage) CPUTime() platform.CPUTime                   { return platform.CPUTime{} }
func (p *onePage) Registers() *platform.Registers            { return &p.registers }

func (p *onePage) Read(addr platform.Addr, dst []byte) (int, error) {
	return copy(dst, p.memory[addr-onlyPage:]), nil
}

func (p *onePage) Write(addr platform.Addr, src []byte) (int, error) {
	return copy(p.memory[addr-onlyPage:], src), nil
}

func (p *onePage) Run(platform.Runner) *platform.Trap {
	p.guest()
	return &platform.Trap{Kind: platform.TrapDead}
}

type (
	args   = kernel.SyscallArgs
	caller func(kernel.SyscallNumber, args) uint64
)

// asGuest runs body in a task that has onlyPage mapped. Its syscalls must succeed.
func asGuest(t *testing.T, body func(call caller)) {
	store, err := tmpfs.NewStore(0, nil)
	if err != nil {
		t.Fatal(err)
	}
	v, machine := vfs.New(), new(onePage)
	table := NewTable(Services{Pipes: new(pipe.Pool), Memfds: tmpfs.New(v, tmpfs.Options{Store: store})}, Options{Log: logrus.New()})
	process, err := kernel.New(kernel.Config{Platform: machine, Syscalls: table, VFS: v}).Spawn(kernel.ProcessSpec{
		Credentials: auth.New(0, 0), FS: vfs.NewContext(vfs.Location{}), Files: vfs.NewFDTable(), Limits: kernel.DefaultLimits(),
		Load: func(task *kernel.Task) (*kernel.Image, error) {
			machine.guest = func() {
				body(func(number kernel.SyscallNumber, a args) uint64 {
					result, err := table.Dispatch(task, number, a)
					if err != nil {
						t.Errorf("%s: %v", names[number], err)
					}
					return result
				})
			}
			memory, thread, err := task.Kernel().NewAddressSpace()
			if err == nil {
				_, err = memory.Map(task.MemoryCaller(), mm.Request{Addr: onlyPage, Length: platform.PageSize, Placement: mm.Exactly, Prot: mm.ProtAll})
			}
			return &kernel.Image{Memory: memory, Thread: thread, Credentials: task.Credentials()}, err
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	process.Wait()
}

func TestAPlainReadOrWriteAllocatesNothing(t *testing.T) {
	const size, readEnd, writeEnd = 100, 0, 1
	asGuest(t, func(call caller) {
		call(unix.SYS_PIPE, args{onlyPage})
		file := call(unix.SYS_MEMFD_CREATE, args{onlyPage, 0})
		for name, move := range map[string]func() uint64{
			"pipe": func() uint64 {
				call(unix.SYS_WRITE, args{writeEnd, onlyPage, size})
				return call(unix.SYS_READ, args{readEnd, onlyPage, size})
			},
			"file": func() uint64 {
				call(unix.SYS_PWRITE64, args{file, onlyPage, size, 0})
				call(unix.SYS_LSEEK, args{file, 0, unix.SEEK_SET})
				return call(unix.SYS_READ, args{file, onlyPage, size})
			},
		} {
			var read uint64
			if allocations := testing.AllocsPerRun(1000, func() { read = move() }); allocations != 0 || read != size {
				t.Errorf("%s: reading %d bytes back makes %v allocations", name, read, allocations)
			}
		}
	})
}
