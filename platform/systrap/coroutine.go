package systrap

import "iter"

// A coroutine runs the body of one runner after another, since growing a new stack
// is a good part of a short process's cost.
type coroutine struct {
	body func()

	// These pass whether the body has more to do.
	resume  func() (alive, ok bool)
	suspend func(alive bool) bool
	stop    func()
}

// coroutines are those that wait for a body.
type coroutines []*coroutine

const maxIdleCoroutines = 8

func (idle *coroutines) take(body func()) *coroutine {
	if n := len(*idle) - 1; n >= 0 {
		c := (*idle)[n]
		(*idle)[n], *idle, c.body = nil, (*idle)[:n], body
		return c
	}
	c := &coroutine{body: body}
	c.resume, c.stop = iter.Pull(func(suspend func(bool) bool) {
		c.suspend = suspend
		for more := true; more; more = suspend(false) {
			c.body()
			c.body = nil
		}
	})
	return c
}

func (idle *coroutines) giveBack(c *coroutine) {
	if len(*idle) == maxIdleCoroutines {
		c.stop()
	} else {
		*idle = append(*idle, c)
	}
}
