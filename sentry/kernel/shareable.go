package kernel

import (
	"github.com/redoubt-sandbox/redoubt/sentry/mm"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// Shareable is what clone can leave in common between two tasks. The fields are
// not held, and are only for comparing.
type Shareable struct {
	Memory         *mm.AddressSpace
	Files          *vfs.FDTable
	FS             *vfs.Context
	SignalHandlers *actionTable
	SemaphoreUndo  *undoSlot
}

// Shareable returns the task's. Anyone may call it.
func (t *Task) Shareable() Shareable {
	t.process.mu.Lock()
	defer t.process.mu.Unlock()
	return Shareable{Memory: t.memory, Files: t.files, FS: t.fs, SignalHandlers: t.process.actions, SemaphoreUndo: t.undo.Load()}
}
