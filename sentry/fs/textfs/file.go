package textfs

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

const (
	// maxText bounds one file. Reading a longer one fails with ENOMEM.
	maxText = 32 << 20

	// maxKept bounds the text that all open files of a sandbox hold between reads.
	// Beyond it each read makes the text afresh.
	maxKept = 64 << 20
)

// Text is the contents of a file in the making.
type Text struct{ data []byte }

// Printf adds to the text.
func (t *Text) Printf(format string, args ...any) {
	if len(t.data) <= maxText {
		t.data = fmt.Appendf(t.data, format, args...)
	}
}

type file struct{ *inode }

func (f file) Open(c vfs.Caller, flags vfs.OpenFlags) (vfs.FileOps, error) {
	if f.node.Open != nil {
		return f.node.Open(c)
	}
	if flags.Writable() && (f.node.Store == nil || f.node.MayWrite != nil && !f.node.MayWrite(c)) {
		return nil, unix.EACCES
	}
	if err := f.guard(c); err != nil {
		return nil, err
	}
	if f.node.Watch != nil {
		open := &openFile{inode: f.inode}
		return watchedFile{f.node.Watch(), open, open}, nil
	}
	return &openFile{inode: f.inode}, nil
}

// A watchedFile is an openFile that can make a poll wait.
type watchedFile struct {
	vfs.Pollable
	vfs.RandomAccess
	open *openFile
}

func (f watchedFile) Close() { f.open.Close() }

// SetStat accepts the truncation with which a shell starts to write.
func (f file) SetStat(_ vfs.Caller, change vfs.Change) error {
	if change.Mask&vfs.ChangeSize == 0 || f.node.Store == nil && f.node.Open == nil {
		return unix.EPERM
	}
	return nil
}

// An openFile reads from one snapshot until it reads from the start again.
type openFile struct {
	vfs.AlwaysReady
	inode *inode

	mu   sync.Mutex
	text []byte
}

func (f *openFile) ReadAt(c vfs.Caller, dst []byte, offset int64) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	text := f.text
	if offset == 0 || text == nil {
		var out Text
		if err := f.inode.node.Show(c, &out); err != nil {
			return 0, err
		}
		if text = out.data; len(text) > maxText {
			return 0, unix.ENOMEM
		}
		f.keep(text)
	}
	return copy(dst, text[min(offset, int64(len(text))):]), nil
}

func (f *openFile) keep(text []byte) {
	kept := f.inode.fs.kept
	if kept.Add(int64(cap(text)-cap(f.text))) > maxKept {
		kept.Add(-int64(cap(text)))
		text = nil
	}
	f.text = text
}

func (f *openFile) WriteAt(c vfs.Caller, src []byte, _ int64) (int, error) {
	if err := f.inode.node.Store(c, string(src)); err != nil {
		return 0, err
	}
	return len(src), nil
}

func (f *openFile) Close() { f.keep(nil) }
