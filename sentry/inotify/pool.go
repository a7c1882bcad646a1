package inotify

import (
	"sync"
	"sync/atomic"

	"github.com/redoubt-sandbox/redoubt/sentry/auth"
)

// What a whole sandbox may have, whatever its settings allow one user.
const (
	maxInstances = 1 << 14
	maxWatches   = 1 << 20
	maxQueued    = 1 << 19
)

type resource int

const (
	instances resource = iota
	watches
)

type usage [2]int32

// A Pool counts a sandbox's instances, watches and events. Its zero value is ready.
type Pool struct {
	queued atomic.Int64

	mu    sync.Mutex
	total usage
	users map[auth.UID]usage
}

// An account is one user's part of a Pool.
type account struct {
	pool *Pool
	user auth.UID
}

func (a account) take(r resource, limit int32) bool {
	p := a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[a.user][r] >= limit || p.total[r] >= (usage{maxInstances, maxWatches})[r] {
		return false
	}
	a.add(r, 1)
	return true
}

func (a account) give(r resource) {
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.add(r, -1)
}

func (a account) add(r resource, n int32) {
	p := a.pool
	if p.users == nil {
		p.users = map[auth.UID]usage{}
	}
	own := p.users[a.user]
	own[r], p.total[r] = own[r]+n, p.total[r]+n
	if p.users[a.user] = own; own == (usage{}) {
		delete(p.users, a.user)
	}
}
