package hostfile

import (
	"io"
	"os"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"gvisor.dev/gvisor/pkg/waiter"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/fs/fstest"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

var caller fstest.Caller

// inherit shares an open file with a guest, in blocking mode.
func inherit(t fstest.Tree, host *os.File) *vfs.File {
	fd, err := unix.FcntlInt(host.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	t.Must(err)
	t.Must(unix.SetNonblock(fd, false))
	file, err := New(vfs.New(), caller, platform.HostFD(fd))
	t.Must(err)
	return file
}

// eachStream runs a test on the two ends of each kind of stream.
func eachStream(t *testing.T, test func(t fstest.Tree, r, w *os.File)) {
	for name, open := range map[string]func(fstest.Tree) (*os.File, *os.File, error){
		"pipe": func(fstest.Tree) (*os.File, *os.File, error) { return os.Pipe() },
		"fifo": func(t fstest.Tree) (*os.File, *os.File, error) {
			path := t.TempDir() + "/fifo"
			t.Must(unix.Mkfifo(path, 0o600))
			r, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
			t.Must(err)
			w, err := os.OpenFile(path, os.O_WRONLY, 0)
			return r, w, err
		},
		"socket": func(fstest.Tree) (*os.File, *os.File, error) {
			pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
			return os.NewFile(uintptr(pair[0]), "r"), os.NewFile(uintptr(pair[1]), "w"), err
		},
		"terminal": func(t fstest.Tree) (*os.File, *os.File, error) {
			master, replica, err := pty.Open()
			t.Must(err)
			_, err = term.MakeRaw(int(replica.Fd()))
			return master, replica, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			tree := fstest.Tree{T: t}
			r, w, err := open(tree)
			tree.Must(err)
			defer r.Close()
			defer w.Close()
			test(tree, r, w)
		})
	}
}

// await runs cause, and waits until the file has announced events and has them.
func await(t fstest.Tree, file *vfs.File, events waiter.EventMask, cause func()) {
	t.Helper()
	entry, notified := waiter.NewChannelEntry(events)
	file.Subscribe(&entry)
	defer file.Unsubscribe(&entry)
	for cause(); ; {
		select {
		case <-notified:
			if file.Ready(events) != 0 {
				return
			}
		case <-time.After(20 * time.Second):
			t.Fatal("no event came")
		}
	}
}

func TestReadTakesOnlyWhatIsAskedAndNeverBlocks(t *testing.T) {
	eachStream(t, func(t fstest.Tree, r, w *os.File) {
		file := inherit(t, r)
		defer file.Release()
		data := make([]byte, 2)
		_, err := file.Read(caller, data)
		t.Fails(err, unix.EAGAIN)
		await(t, file, waiter.ReadableEvents, func() {
			_, err := w.WriteString("abcd")
			t.Must(err)
		})
		n, err := file.Read(caller, data)
		t.Must(err)
		fstest.Equal(t, "the guest's part", string(data[:n]), "ab")
		_, err = io.ReadFull(r, data)
		t.Must(err)
		fstest.Equal(t, "the host's part", string(data), "cd")
		flags, err := unix.FcntlInt(uintptr(file.Inode().(*inode).fd), unix.F_GETFL, 0)
		t.Must(err)
		fstest.Equal(t, "O_NONBLOCK", flags&unix.O_NONBLOCK, 0)
		await(t, file, waiter.ReadableEvents, func() { w.Close() })
	})
}

func TestWriteStopsWhenFull(t *testing.T) {
	eachStream(t, func(t fstest.Tree, r, w *os.File) {
		file := inherit(t, w)
		defer file.Release()
		total := 0
		for {
			n, err := file.Write(caller, make([]byte, 100_000))
			if total += n; err != nil {
				t.Fails(err, unix.EAGAIN)
				break
			}
		}
		await(t, file, waiter.WritableEvents, func() {
			_, err := io.ReadFull(r, make([]byte, total))
			t.Must(err)
		})
	})
}

func TestLastCloseReachesTheHost(test *testing.T) {
	t := fstest.Tree{T: test}
	r, w, err := os.Pipe()
	t.Must(err)
	defer r.Close()
	file := inherit(t, w)
	w.Close()
	_, err = file.Inode().Open(caller, unix.O_RDONLY)
	t.Fails(err, unix.EACCES)
	again, err := file.Inode().Open(caller, unix.O_WRONLY)
	t.Must(err)
	file.Release()
	_, err = again.(vfs.Stream).Write(caller, []byte("late"))
	t.Must(err)
	again.Close()
	data, err := io.ReadAll(r)
	t.Must(err)
	fstest.Equal(t, "data", string(data), "late")
}

func TestRegularFileSharesTheHostsOffset(test *testing.T) {
	t := fstest.Tree{T: test}
	log, err := os.Create(t.TempDir() + "/log")
	t.Must(err)
	defer log.Close()
	stdout, stderr := inherit(t, log), inherit(t, log)
	defer stdout.Release()
	defer stderr.Release()
	_, err = log.WriteString("host ")
	t.Must(err)
	for _, file := range []*vfs.File{stdout, stderr} {
		_, err = file.Write(caller, []byte("guest "))
		t.Must(err)
	}
	offset, err := stdout.SeekTo(caller, 0, io.SeekCurrent)
	t.Must(err)
	data := make([]byte, 100)
	n, err := stdout.ReadAt(caller, data, 0)
	t.Must(err)
	fstest.Equal(t, "contents", string(data[:n]), "host guest guest ")
	fstest.Equal(t, "offset", offset, int64(n))
}

func TestNullNeverWaits(test *testing.T) {
	t := fstest.Tree{T: test}
	null, err := os.Open(os.DevNull)
	t.Must(err)
	defer null.Close()
	file := inherit(t, null)
	defer file.Release()
	n, err := file.Read(caller, make([]byte, 1))
	t.Must(err)
	fstest.Equal(t, "bytes read", n, 0)
	fstest.Equal(t, "can wait", vfs.CanWait(file.Ops()), false)
}

func TestDirectoryIsRefused(t *testing.T) {
	dir, err := os.Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if _, err := New(vfs.New(), caller, platform.HostFD(dir.Fd())); err == nil {
		t.Error("a directory was accepted")
	}
}
