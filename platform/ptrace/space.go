package ptrace

import (
	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// A space is the stubs that share their memory. It lives and dies whole.
type space struct {
	host.Memory
	host.Tally
	p *ptrace

	// leader is the target of copies, so it stays until the end.
	leader  *thread
	threads map[*thread]struct{}
	dead    bool
}

// kill is called with p.mu held.
func (as *space) kill() {
	as.dead = true
	for t := range as.threads {
		t.kill()
	}
}

func (as *space) Release() {
	as.p.mu.Lock()
	defer as.p.mu.Unlock()
	for t := range as.threads {
		t.onDeath = nil
	}
	as.kill()
}

func (as *space) CompareAndSwap(on platform.Thread, addr platform.Addr, old, next uint32) (uint32, error) {
	if !as.MaySwap(addr) {
		return 0, unix.EFAULT
	}
	found, err := on.(*thread).execute(swapOffset, platform.Registers{Rdi: uint64(addr), Rax: uint64(old), Rdx: uint64(next)})
	return uint32(found), err
}

func (as *space) Fork(on platform.Thread) (platform.AddressSpace, platform.Thread, error) {
	child := &space{p: as.p}
	t, err := child.clone(on, host.CloneProcess)
	if err != nil {
		return nil, nil, err
	}
	return child, t, nil
}

func (as *space) NewThread(on platform.Thread) (platform.Thread, error) {
	return as.clone(on, host.CloneThread)
}

// clone can trust the PID that it is told: only the tracer sets a stub's registers.
func (as *space) clone(parent platform.Thread, flags uint64) (platform.Thread, error) {
	pid, err := parent.(*thread).HostCall(host.NewCall(unix.SYS_CLONE, flags))
	if err != nil {
		return nil, err
	}
	t, err := as.p.adopt(host.PID(pid), as)
	if err != nil {
		return nil, unix.EAGAIN
	}
	return t, nil
}
