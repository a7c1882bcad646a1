package systrap

import (
	"sync"
	"testing"
	"time"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// countingLoop is inc %rbx; syscall; jmp back.
var countingLoop = []byte{0x48, 0xff, 0xc3, 0x0f, 0x05, 0xeb, 0xf9}

// A busy host can end a line at any moment, so this tries until one lasts.
func TestASyscallOnALineTakesNoLock(t *testing.T) {
	withThread(t, countingLoop, func(th *thread, r platform.Runner) {
		for calls, lockless := uint64(1), false; !lockless; calls++ {
			var release *time.Timer
			th.p.mu.Lock()
			if th.p.contendedUntil = 0; th.line.held {
				th.line.until += time.Second
				release = time.AfterFunc(10*time.Millisecond, th.p.mu.Unlock)
			} else {
				th.p.mu.Unlock()
			}
			kind := th.Run(r).Kind
			if lockless = release != nil && release.Stop(); lockless {
				th.p.mu.Unlock()
			}
			if kind != platform.TrapSyscall || th.registers.Rbx != calls {
				t.Errorf("trap %d is %v, after %d rounds", calls, kind, th.registers.Rbx)
				return
			}
		}
	})
}

// The platform is told of more cores than the host may have, so that several lines run at once.
func TestLinesSideBySideLoseNoTrap(t *testing.T) {
	p, err := shared()
	if err != nil {
		t.Fatal(err)
	}
	setCores := func(n int) (old int) {
		p := p.(*systrap)
		p.mu.Lock()
		defer p.mu.Unlock()
		old, p.cores = p.cores, n
		return old
	}
	defer setCores(setCores(16))
	var guests sync.WaitGroup
	for range 4 {
		guests.Go(func() {
			withThread(t, countingLoop, func(th *thread, r platform.Runner) {
				for calls := uint64(0); calls < 5000; {
					if calls%97 == 0 {
						go th.Interrupt()
					}
					switch kind := th.Run(r).Kind; {
					case kind == platform.TrapInterrupt:
					case kind == platform.TrapSyscall && th.registers.Rbx == calls+1:
						calls++
					default:
						t.Errorf("after %d syscalls the trap is %v, and the guest counts %d", calls, kind, th.registers.Rbx)
						return
					}
				}
			})
		})
	}
	guests.Wait()
}
