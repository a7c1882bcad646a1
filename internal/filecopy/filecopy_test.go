package filecopy

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestHolesCostNothing(t *testing.T) {
	const size = 1 << 40
	onDisk, err := os.Create(filepath.Join(t.TempDir(), "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer onDisk.Close()
	// The host does not copy by itself between two kinds of filesystem.
	inMemory, err := unix.MemfdCreate("copy", unix.MFD_CLOEXEC)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(inMemory)
	from := int(onDisk.Fd())
	write := func(fd int, text string, at int64) {
		if _, err := unix.Pwrite(fd, []byte(text), at); err != nil {
			t.Fatal(err)
		}
	}
	write(from, "start", 0)
	write(from, "middle", size/2-3)
	write(from, "end, and what is cut", size-3)

	if err := Copy(inMemory, from, size); err != nil {
		t.Fatal(err)
	}
	var st unix.Stat_t
	got := make([]byte, 8)
	if err := unix.Fstat(inMemory, &st); err != nil || st.Size != size || st.Blocks > 1<<16 || !readFull(inMemory, got, size/2-4) || string(got) != "\x00middle\x00" {
		t.Fatalf("the copy has %d bytes in %d blocks, and %q: %v", st.Size, st.Blocks, got, err)
	}
	write(inMemory, "\x00", size/4)
	if !Equal(from, inMemory, size) || Equal(from, inMemory, size+1) {
		t.Error("zeros must equal a hole, and not the end of the file")
	}
	if write(inMemory, "x", size/4*3); Equal(from, inMemory, size) || Equal(inMemory, from, size) {
		t.Error("a byte in the other's hole was missed")
	}
}
