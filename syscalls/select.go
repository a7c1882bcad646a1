package syscalls

import (
	"math/bits"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

func selectCalls() []entry {
	return []entry{
		call5(unix.SYS_SELECT, selectFDs),
		call6(unix.SYS_PSELECT6, pselect),
	}
}

// An fdWord is 64 descriptors of an fd_set.
type fdWord uint64

const fdsPerWord = 64

// A selection is one of select's three sets.
type selection struct {
	at     guest.Ptr[fdWord]
	events waiter.EventMask // that keep a descriptor in the set
	words  []fdWord
}

func (s *selection) has(fd int) bool {
	return s.at != 0 && s.words[fd/fdsPerWord]&(1<<(fd%fdsPerWord)) != 0
}

func selectSets(t *kernel.Task, count int32, in, out, except guest.Ptr[fdWord], limit waitLimit) (n int, err error) {
	if count < 0 {
		return 0, unix.EINVAL
	}
	// Like Linux, look no further than the table reaches: programs pass counts far beyond their sets.
	words := min((int(count)+fdsPerWord-1)/fdsPerWord, t.Files().Size()/fdsPerWord+1)
	if err := t.Files().Borrow(words * fdsPerWord); err != nil {
		return 0, err
	}
	defer t.Files().Repay(words * fdsPerWord)
	sets := []selection{
		{at: in, events: waiter.ReadableEvents | waiter.EventHUp | waiter.EventErr},
		{at: out, events: waiter.WritableEvents | waiter.EventErr},
		{at: except, events: waiter.EventPri},
	}
	named := make([]fdWord, words)
	for i := range sets {
		if s := &sets[i]; s.at != 0 {
			if s.words, err = s.at.LoadSlice(t, words); err != nil {
				return 0, err
			}
			for w, word := range s.words {
				named[w] |= word
			}
		}
	}

	var files pollSet
	defer func() { files.release() }()
	for w, word := range named {
		for ; word != 0; word &= word - 1 {
			f := polledFile{index: w*fdsPerWord + bits.TrailingZeros64(uint64(word))}
			if f.index >= int(count) {
				break
			}
			if f.file, err = t.Files().Get(vfs.FD(f.index)); err != nil {
				return 0, err
			}
			for i := range sets {
				if sets[i].has(f.index) {
					f.wanted |= sets[i].events
				}
			}
			files = append(files, f)
		}
	}
	if err := files.wait(t, limit); err != nil {
		return 0, err
	}

	for _, s := range sets {
		if s.at == 0 {
			continue
		}
		ready := named
		clear(ready)
		for i := range files {
			if fd := files[i].index; files[i].ready&s.events != 0 && s.has(fd) {
				ready[fd/fdsPerWord] |= 1 << (fd % fdsPerWord)
				n++
			}
		}
		if err := s.at.StoreSlice(t, ready); err != nil {
			return 0, err
		}
	}
	return n, nil
}

func selectFDs(t *kernel.Task, count int32, in, out, except guest.Ptr[fdWord], timeout guest.Ptr[unix.Timeval]) (int, error) {
	var limit waitLimit
	if timeout != 0 {
		tv, err := timeout.Load(t)
		if err != nil {
			return 0, err
		}
		// Unlike other syscalls, select takes any number of microseconds.
		d, err := timevalDuration(unix.Timeval{Sec: tv.Sec + tv.Usec/1e6, Usec: tv.Usec % 1e6})
		if err != nil {
			return 0, err
		}
		limit = limitTo(d)
	}
	n, err := selectSets(t, count, in, out, except, limit)
	return n, reportRest(t, limit, timeout, asTimeval, err)
}

// A sizedMask is the last argument of pselect6.
type sizedMask struct {
	Mask guest.Ptr[kernel.SignalSet]
	Size uint64
}

func pselect(t *kernel.Task, count int32, in, out, except guest.Ptr[fdWord], timeout guest.Ptr[unix.Timespec], mask guest.Ptr[sizedMask]) (n int, err error) {
	var m sizedMask
	if mask != 0 {
		if m, err = mask.Load(t); err != nil {
			return 0, err
		}
	}
	limit, err := loadWaitLimit(t, timeout)
	if err != nil {
		return 0, err
	}
	if err := maskDuringWait(t, m.Mask, m.Size); err != nil {
		return 0, err
	}
	n, err = selectSets(t, count, in, out, except, limit)
	return n, reportRest(t, limit, timeout, asTimespec, err)
}
