package systrap

import (
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/breather"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// The scheduler lets the host thread that hears a stub ring run its syscall,
// since a hand-off through Go's scheduler can cost a wake on another core. Each
// runner is a coroutine, and workers are the goroutines that resume them.
//
// Usually there is one worker, which listens whenever nothing is runnable. Every
// listener would wake on every ring, so a worker that finds another listening
// ends. The watchdog adds a worker when a syscall takes long.
type scheduler struct {
	runnable  []*runner
	busy      int  // workers that are inside a runner
	starting  bool // a worker is on its way
	listening bool
	awaiting  int // callers of await

	coroutines coroutines
}

type runner struct {
	p *systrap
	*coroutine

	// Guarded by p.mu.
	thread   *thread // the last that it ran
	parked   bool    // it has yielded, and is not runnable
	wanted   bool    // it was scheduled before it could park
	sleeping bool
	woken    bool
}

func (p *systrap) NewRunner() platform.Runner { return &runner{p: p} }

func (r *runner) Start(body func()) {
	r.p.mu.Lock()
	defer r.p.mu.Unlock()
	r.coroutine = r.p.coroutines.take(body)
	r.parked = true
	r.p.schedule(r)
	r.p.dispatch()
}

// yield returns after one call of schedule, which may have come already.
func (r *runner) yield() { r.suspend(true) }

func (r *runner) Sleep() {
	p := r.p
	p.mu.Lock()
	if r.woken {
		r.woken = false
		p.mu.Unlock()
		return
	}
	r.sleeping = true
	if t := r.thread; t != nil && !t.released {
		t.attentive, t.awakeSince, t.streak = false, 0, 0
		t.dropLine()
		p.rest(t.stub)
	}
	p.mu.Unlock()
	r.yield()
}

func (r *runner) Wake() {
	r.p.mu.Lock()
	defer r.p.mu.Unlock()
	if !r.sleeping {
		r.woken = true
		return
	}
	r.sleeping = false
	r.p.schedule(r)
	r.p.dispatch()
}

func (p *systrap) schedule(r *runner) {
	if !r.parked {
		r.wanted = true
		return
	}
	r.parked = false
	p.runnable = append(p.runnable, r)
	p.queued.Add(1)
}

// dispatch sees to it that some worker will soon look for work.
func (p *systrap) dispatch() {
	if p.busy == p.awayWorkers() && !p.polling && (len(p.runnable) > 0 || !p.listening) {
		p.startWorker()
	}
}

func (p *systrap) startWorker() {
	if !p.starting {
		p.starting = true
		go p.work()
	}
}

func (p *systrap) work() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.starting = false
	var breath breather.Breather
	for {
		switch {
		case len(p.runnable) > 0:
			p.runNext()
		case p.listening || p.closed:
			return
		case breath.Due():
			p.mu.Unlock()
			breath.Breathe()
			p.mu.Lock()
		case p.split:
			p.poll(true)
		default:
			p.listen(false)
		}
	}
}

func (p *systrap) runNext() {
	r := p.runnable[0]
	p.runnable[0] = nil
	if len(p.runnable) == 1 {
		p.runnable = p.runnable[:0] // the usual case keeps its memory
	} else {
		p.runnable = p.runnable[1:]
	}
	p.queued.Add(-1)
	p.busy++
	p.noteProgress()
	p.mu.Unlock()
	alive, _ := r.resume()
	p.mu.Lock()
	p.busy--
	if r.parked = alive; !alive {
		p.coroutines.giveBack(r.coroutine)
	} else if r.wanted {
		r.wanted = false
		p.schedule(r)
	}
}

// listen handles one notification. With alarm, a stub's death ends it too.
func (p *systrap) listen(alarm bool) {
	p.listening = true
	p.mu.Unlock()
	var n notification
	rung := (!alarm || p.listener.await()) && p.listener.receive(&n)
	p.mu.Lock()
	if rung {
		p.handle(&n)
	}
	p.stopListening()
}

func (p *systrap) stopListening() {
	p.listening = false
	if p.awaiting > 0 {
		p.changed.Broadcast()
	}
}

// longAwait is when it is worth waking another worker for the runners that wait.
const longAwait = 200 * time.Microsecond

// await waits for stubs without yielding, because its caller may hold locks
// that other runners want. It listens for itself unless another does.
func (p *systrap) await(done func() bool) {
	p.awaiting++
	for start := p.now(); !done(); {
		if p.listening {
			p.changed.Wait()
			continue
		}
		if p.split {
			p.poll(false)
		} else {
			p.listen(true)
		}
		if len(p.runnable) > 0 && (p.busy == 0 || p.now()-start > longAwait) && !done() {
			p.startWorker()
		}
	}
	p.awaiting--
	p.dispatch()
}
