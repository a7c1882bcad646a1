package vfs_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func TestCopiesOfATableShareOneBound(t *testing.T) {
	w, table := newWorld(t), vfs.NewFDTable()
	small, err := table.Clone()
	w.must(err)
	f, err := w.Open(w, path("/"), unix.O_RDONLY, 0)
	w.must(err)
	w.must(table.InstallAt(vfs.MaxFDs-1, f, false))
	var last *vfs.FDTable
	for range vfs.MaxSlots/vfs.MaxFDs - 1 {
		last, err = table.Clone()
		w.must(err)
	}
	_, err = table.Clone()
	w.fails(err, unix.ENOMEM)
	w.fails(small.InstallAt(0, f.Hold(), false), unix.ENOMEM)
	_, err = small.Add(f.Hold(), false)
	w.fails(err, unix.ENFILE)
	w.fails(small.Borrow(vfs.MaxFDs), unix.ENOMEM)
	last.Release()
	w.must(small.Borrow(vfs.MaxFDs))
	w.fails(small.Borrow(vfs.MaxFDs), unix.ENOMEM)
	small.Repay(vfs.MaxFDs)
	_, err = small.Add(f.Hold(), false)
	w.must(err)
}
