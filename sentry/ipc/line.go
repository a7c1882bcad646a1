package ipc

import (
	"errors"
	"slices"
	"time"

	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
)

// errWait is the result of an attempt that has changed nothing, and may succeed later.
var errWait = errors.New("the operation must wait")

// An attempt is an operation in the Sentry's own memory, which any task may run.
type attempt interface {
	try() error
}

type sleeper[A attempt] struct {
	attempt A
	task    *kernel.Task
	result  error
}

// A line is the operations that wait on an object, oldest first. Its methods
// need the namespace's lock.
type line[A attempt] struct {
	sleepers []*sleeper[A]
}

// wait returns the result of an attempt that has failed with errWait, once another
// task has carried it out. It lets go of the lock meanwhile, and fails as Block does.
func (l *line[A]) wait(ns *Namespace, t *kernel.Task, a A, deadline time.Time) error {
	s := &sleeper[A]{a, t, errWait}
	l.sleepers = append(l.sleepers, s)
	for s.result == errWait {
		ns.mu.Unlock()
		err := t.Block(deadline)
		ns.mu.Lock()
		if err != nil && s.result == errWait {
			l.sleepers = slices.DeleteFunc(l.sleepers, func(other *sleeper[A]) bool { return other == s })
			return err
		}
	}
	return s.result
}

// advance carries out what has become possible, and reports whether there was any.
func (l *line[A]) advance() bool { return l.finish(A.try) }

// dismiss ends every wait with err.
func (l *line[A]) dismiss(err error) { l.finish(func(A) error { return err }) }

func (l *line[A]) finish(result func(A) error) bool {
	before := len(l.sleepers)
	l.sleepers = slices.DeleteFunc(l.sleepers, func(s *sleeper[A]) bool {
		if s.result = result(s.attempt); s.result == errWait {
			return false
		}
		s.task.Wake()
		return true
	})
	return len(l.sleepers) < before
}
