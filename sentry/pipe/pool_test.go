package pipe

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestSpentPoolGivesSmallPipesUntilOthersClose(t *testing.T) {
	var pool Pool
	open := func() *End { return pool.newPipe().attach(unix.O_RDWR) }
	var ends []*End
	for range poolSlots / defaultSlots {
		ends = append(ends, open())
	}
	late := open()
	if size := late.PipeSize(); size != minSlots*pageSize {
		t.Errorf("a pipe past the limit holds %d bytes", size)
	}
	if _, err := late.SetPipeSize(nil, MaxSize); err != unix.EPERM {
		t.Errorf("growing it = %v, want EPERM", err)
	}
	for _, e := range ends {
		e.Close()
	}
	if _, err := late.SetPipeSize(nil, MaxSize); err != nil {
		t.Errorf("growing it after the others have closed: %v", err)
	}
	if late.Close(); pool.promised.Load() != 0 {
		t.Errorf("%d slots are still promised", pool.promised.Load())
	}
}
