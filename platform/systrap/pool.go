package systrap

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/platform/internal/host"
)

// poolSize empty address spaces are kept ready, so that execve need not wait
// for a fork of the source.
const poolSize = 2

type pool struct {
	source  *stub
	forking *stub // the fork that the source was last told to make
	spare   []*stub
	failure error // why the last fork failed, until somebody is told
}

// tendPool takes the next step towards a full pool. It never waits: the reports
// of the source and its child call it again.
func (p *systrap) tendPool() {
	if p.source.dead || !p.source.waiting() {
		return
	}
	if child := p.forking; child != nil {
		if _, err := host.Result(p.source.box.result); err != nil {
			p.failure = err
			p.bury(child)
		}
		if !child.waiting() {
			return
		}
		p.excuse(child)
		p.forking, p.spare = nil, append(p.spare, child)
	}
	p.spare = slices.DeleteFunc(p.spare, func(s *stub) bool { return s.dead })
	if len(p.spare) == poolSize || p.failure != nil {
		return
	}
	child, err := p.conceive(p.newSpace(), 0)
	if err != nil {
		p.failure = unix.ENOMEM
		return
	}
	p.forking, p.source.box.birth = child, child.birth
	p.expect(child)
	p.give(p.source, turnClone, host.NewCall(unix.SYS_CLONE, host.CloneProcess))
}

func (p *systrap) NewAddressSpace() (platform.AddressSpace, platform.Thread, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = nil
	var s *stub
	for s == nil || s.dead {
		if len(p.spare) == 0 {
			p.tendPool()
			p.await(func() bool {
				return len(p.spare) > 0 || p.failure != nil || p.source.dead || p.stalled()
			})
		}
		switch {
		case len(p.spare) > 0:
			s = p.spare[0]
			p.spare = slices.Delete(p.spare, 0, 1)
		case p.failure != nil:
			return nil, nil, p.failure
		case p.source.dead:
			return nil, nil, platform.ErrDead
		}
	}
	t := p.newThread(s)
	p.tendPool()
	return s.space, t, nil
}

// stalled reports that no report is due that would call tendPool.
func (p *pool) stalled() bool {
	return p.source.waiting() && (p.forking == nil || p.forking.waiting())
}
