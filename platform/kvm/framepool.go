package kvm

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const framesPerBank = bankSize / pageSize

// A framePool has the pages of private memory. A free frame is zero and takes no
// memory on the host, and so it stays until someone touches it.
type framePool struct {
	slots *slots
	end   physical
	count atomic.Int64 // of those taken

	mu     sync.Mutex
	banks  []*frameBank
	lowest int // no bank below it has a free frame
}

type frameBank struct {
	taken [framesPerBank / 64]uint64
	users [framesPerBank]uint32 // the entries that point at each frame
}

func (p *framePool) locate(frame physical) (bank, index int) {
	n := int((frame - framesStart) / pageSize)
	return n / framesPerBank, n % framesPerBank
}

func (p *framePool) users(frame physical) *uint32 {
	bank, index := p.locate(frame)
	return &p.banks[bank].users[index]
}

// take fills frames with the lowest that are free, so that neighbours in the
// guest tend to be neighbours here, and go back to the host in one call.
func (p *framePool) take(frames []physical) error {
	p.mu.Lock()
	n := p.takeSome(frames)
	p.count.Add(int64(n))
	p.mu.Unlock()
	if n < len(frames) {
		p.release(frames[:n])
		return unix.ENOMEM
	}
	return nil
}

func (p *framePool) takeSome(frames []physical) (n int) {
	for ; ; p.lowest++ {
		start := framesStart + physical(p.lowest)*bankSize
		if p.lowest == len(p.banks) {
			if start == p.end || p.slots.addBank(start) != nil {
				return n
			}
			p.banks = append(p.banks, new(frameBank))
		}
		bank := p.banks[p.lowest]
		for word := range bank.taken {
			for ; ^bank.taken[word] != 0; n++ {
				if n == len(frames) {
					return n
				}
				bit := bits.TrailingZeros64(^bank.taken[word])
				bank.taken[word] |= 1 << bit
				bank.users[word*64+bit] = 1
				frames[n] = start + physical(word*64+bit)*pageSize
			}
		}
		if n == len(frames) {
			return n
		}
	}
}

// hold adds a user to each frame.
func (p *framePool) hold(frames []physical) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, frame := range frames {
		*p.users(frame)++
	}
}

// isShared is asked by a user of the frame. Only that user can make a false answer wrong.
func (p *framePool) isShared(frame physical) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return *p.users(frame) > 1
}

// release removes a user from each frame, and overwrites the list.
func (p *framePool) release(frames []physical) {
	unused := frames[:0]
	p.mu.Lock()
	for _, frame := range frames {
		users := p.users(frame)
		if *users--; *users == 0 {
			unused = append(unused, frame)
		}
	}
	p.mu.Unlock()
	p.count.Add(-int64(len(unused)))
	p.slots.giveBack(unused)

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, frame := range unused {
		bank, index := p.locate(frame)
		p.banks[bank].taken[index/64] &^= 1 << (index % 64)
		p.lowest = min(p.lowest, bank)
	}
}

func (p *framePool) bytes(frame physical) []byte { return p.slots.bytes(frame, pageSize) }
