package vfs

import (
	"math"

	"golang.org/x/sys/unix"
)

// A SizeLimited is a Caller that has an RLIMIT_FSIZE.
type SizeLimited interface {
	FileSizeLimit() uint64

	// ExceededFileSize raises SIGXFSZ.
	ExceededFileSize()
}

func sizeLimit(c Caller) int64 {
	if limited, ok := c.(SizeLimited); ok {
		return int64(min(limited.FileSizeLimit(), math.MaxInt64))
	}
	return math.MaxInt64
}

func exceedSizeLimit(c Caller) error {
	if limited, ok := c.(SizeLimited); ok {
		limited.ExceededFileSize()
	}
	return unix.EFBIG
}

// withinSizeLimit returns as much of src as c may write.
func (f *File) withinSizeLimit(c Caller, src []byte, offset int64, appending bool) ([]byte, error) {
	limit := sizeLimit(c)
	if limit == math.MaxInt64 {
		return src, nil
	}
	if appending {
		stat, err := f.Stat(c)
		if err != nil {
			return nil, err
		}
		offset = stat.Size
	}
	if offset >= limit {
		return nil, exceedSizeLimit(c)
	}
	return src[:min(int64(len(src)), limit-offset)], nil
}

// checkGrowth applies RLIMIT_FSIZE, which lets a file that is too big shrink.
func (l Location) checkGrowth(c Caller, size int64) error {
	if size <= sizeLimit(c) {
		return nil
	}
	stat, err := l.Inode().Stat(c)
	if err == nil && size > stat.Size {
		return exceedSizeLimit(c)
	}
	return err
}
