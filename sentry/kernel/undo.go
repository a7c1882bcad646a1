package kernel

import (
	"sync"
	"sync/atomic"
)

// An UndoList is what the tasks that share it, by CLONE_SYSVSEM, leave to be
// done to System V objects when the last of them goes.
type UndoList interface {
	Undo(last *Task)
}

// An undoSlot is the place of a list that may not have been needed yet.
type undoSlot struct {
	others atomic.Int32 // the tasks that have it, but one
	once   sync.Once
	list   UndoList
}

func (t *Task) ownUndo() *undoSlot {
	if t.undo.Load() == nil {
		t.undo.Store(new(undoSlot))
	}
	return t.undo.Load()
}

// UndoList returns the task's list, which create makes the first time.
func (t *Task) UndoList(create func() UndoList) UndoList {
	slot := t.ownUndo()
	slot.once.Do(func() { slot.list = create() })
	return slot.list
}

func (t *Task) shareUndo() *undoSlot {
	slot := t.ownUndo()
	slot.others.Add(1)
	return slot
}

func (t *Task) leaveUndoList() {
	if slot := t.undo.Swap(nil); slot != nil && slot.others.Add(-1) < 0 && slot.list != nil {
		slot.list.Undo(t)
	}
}
