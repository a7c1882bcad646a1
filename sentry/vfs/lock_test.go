package vfs_test

import (
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// The model keeps each owner's lock type for each byte.
func TestRecordLocksAgreeWithAModel(t *testing.T) {
	const size = 12
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		var files [3]*vfs.File
		var model [len(files)][size]vfs.LockType
		for i := range files {
			f, err := w.Open(w, path("/f"), unix.O_CREAT|unix.O_RDWR, 0o644)
			w.must(err)
			defer f.Release()
			files[i] = f
			for b := range size {
				model[i][b] = unix.F_UNLCK
			}
		}
		for range 40 {
			owner := rapid.IntRange(0, len(files)-1).Draw(t, "owner")
			lock := vfs.Lock{Type: vfs.LockType(rapid.IntRange(0, 2).Draw(t, "type")), First: rapid.Int64Range(0, size-1).Draw(t, "first")}
			lock.Last = rapid.Int64Range(lock.First, size-1).Draw(t, "last")
			var want error
			for other := range files {
				for _, held := range model[other][lock.First : lock.Last+1] {
					bothLocks := held != unix.F_UNLCK && lock.Type != unix.F_UNLCK
					if other != owner && bothLocks && (held == unix.F_WRLCK || lock.Type == unix.F_WRLCK) {
						want = unix.EAGAIN
					}
				}
			}
			w.fails(files[owner].SetLock(w, nil, lock, false), want)
			for b := lock.First; b <= lock.Last && want == nil; b++ {
				model[owner][b] = lock.Type
			}
			for b := range int64(size) {
				got, found := files[owner].TestLock(nil, vfs.Lock{Type: unix.F_UNLCK, First: b, Last: b})
				if run := runAround(model[owner][:], b); found != (run.Type != unix.F_UNLCK) || found && got != run {
					t.Fatalf("byte %d is under %+v (%v), want %+v", b, got, found, run)
				}
			}
		}
	})
}

// runAround returns the longest range of one type that holds byte b.
func runAround(types []vfs.LockType, b int64) vfs.Lock {
	run := vfs.Lock{Type: types[b], First: b, Last: b}
	for run.First > 0 && types[run.First-1] == run.Type {
		run.First--
	}
	for int(run.Last)+1 < len(types) && types[run.Last+1] == run.Type {
		run.Last++
	}
	return run
}

func TestLocksAreBoundedAcrossFiles(t *testing.T) {
	w := newWorld(t)
	w.v.LeaveRoomForLocks(1)
	a, err := w.Open(w, path("/a"), unix.O_CREAT|unix.O_RDWR, 0o644)
	w.must(err)
	b, err := w.Open(w, path("/b"), unix.O_CREAT|unix.O_RDWR, 0o644)
	w.must(err)
	defer b.Release()
	lock := vfs.Lock{Type: unix.F_WRLCK, Last: 9}
	w.must(a.SetLock(w, nil, lock, false))
	w.fails(b.SetLock(w, nil, lock, false), unix.ENOLCK)
	w.fails(b.Flock(w, unix.F_WRLCK, false), unix.ENOLCK)
	w.fails(a.SetLock(w, nil, vfs.Lock{Type: unix.F_UNLCK, First: 4, Last: 4}, false), unix.ENOLCK)
	a.Release()
	w.must(b.SetLock(w, nil, lock, false))
}
