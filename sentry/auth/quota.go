package auth

import (
	"math"
	"sync"
)

// A Resource is a kind of thing that a Quota counts.
type Resource uint8

// A Quota is what each user of one user namespace may have, in it and below it:
// the files of /proc/sys/user. The zero value has no limits.
type Quota struct {
	mu     sync.Mutex
	limits map[Resource]int32
	used   map[account]int32
}

type account struct {
	resource Resource
	user     UID
}

// Of returns the quota of ns, given that q is the initial namespace's.
func (q *Quota) Of(ns *UserNamespace) *Quota {
	if ns == nil {
		return q
	}
	return &ns.quota
}

// Limit is how much of a resource each user may have.
func (q *Quota) Limit(r Resource) int32 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.limit(r)
}

func (q *Quota) limit(r Resource) int32 {
	if limit, set := q.limits[r]; set {
		return limit
	}
	return math.MaxInt32
}

// SetLimit changes Limit. It takes nothing away.
func (q *Quota) SetLimit(r Resource, limit int32) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.limits == nil {
		q.limits = map[Resource]int32{}
	}
	q.limits[r] = limit
}

// Charge counts one of a resource against a user in ns, and against the owner
// of each namespace above. q is the initial namespace's quota. If none is over
// its limit, Charge returns a function that undoes it.
func (q *Quota) Charge(ns *UserNamespace, user UID, r Resource) (refund func(), ok bool) {
	here, a := q.Of(ns), account{r, user}
	if !here.add(a, 1) {
		return nil, false
	}
	if ns == nil {
		return func() { here.add(a, -1) }, true
	}
	above, ok := q.Charge(ns.parent, ns.owner, r)
	if !ok {
		here.add(a, -1)
		return nil, false
	}
	return func() {
		here.add(a, -1)
		above()
	}, true
}

func (q *Quota) add(a account, n int32) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n > 0 && q.used[a] >= q.limit(a.resource) {
		return false
	}
	if q.used == nil {
		q.used = map[account]int32{}
	}
	if q.used[a] += n; q.used[a] == 0 {
		delete(q.used, a)
	}
	return true
}
