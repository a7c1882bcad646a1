package tmpfs

import (
	"math"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// heapLimit is the most pages that a file keeps on the heap while descriptors
// are plentiful. The collector doubles the cost of what is there.
const heapLimit = 64

// contents is a regular file's data. Its Node's lock guards it.
type contents struct {
	fs      *Filesystem
	size    int64
	charged int64 // pages taken from the filesystem's quota
	heap    heapPages
	host    *memfd // if set, heap is empty
	mapped  bool   // the guest may be writing unseen
}

type memfd struct {
	fd       int
	readOnly int           // -1 until a mapping needs it
	mtime    unix.Timespec // as of the last settle
}

func (c *contents) read(dst []byte, offset int64) (int, error) {
	if offset >= c.size {
		return 0, nil
	}
	dst = dst[:min(int64(len(dst)), c.size-offset)]
	if c.host == nil {
		c.heap.read(dst, offset)
		return len(dst), nil
	}
	return transfer(unix.Pread, c.host.fd, dst, offset)
}

// transfer repeats pread or pwrite, which a signal to the Sentry can cut short.
func transfer(call func(int, []byte, int64) (int, error), fd int, data []byte, offset int64) (int, error) {
	done := 0
	for done < len(data) {
		n, err := call(fd, data[done:], offset+int64(done))
		switch {
		case err == unix.EINTR:
		case err != nil || n == 0:
			return done, err
		default:
			done += n
		}
	}
	return done, nil
}

// write is short, without an error, if only some of src fits.
func (c *contents) write(src []byte, offset int64) (int, error) {
	if offset == math.MaxInt64 {
		return 0, unix.EFBIG
	}
	src = src[:min(int64(len(src)), math.MaxInt64-offset)]
	first, end := offset/pageSize, pagesIn(offset+int64(len(src)))
	c.spillIfLarge(end - first)
	var n int
	var err error
	if c.host == nil {
		n = c.heap.write(src, offset, &c.fs.pages)
	} else {
		if !c.reserve(end - first) {
			end, err = c.allocateOnHost(first, end)
			src = src[:max(min(int64(len(src)), (end-first)*pageSize-offset%pageSize), 0)]
		}
		if len(src) > 0 {
			n, err = transfer(unix.Pwrite, c.host.fd, src, offset)
		}
	}
	c.settleGrowth()
	switch {
	case n > 0:
		c.size = max(c.size, offset+int64(n))
		return n, nil
	case err == nil:
		err = unix.ENOSPC
	}
	return 0, err
}

// reserve charges for pages that the memfd may be about to get.
func (c *contents) reserve(pages int64) bool {
	if !c.fs.pages.take(pages) {
		return false
	}
	c.charged += pages
	return true
}

// settleGrowth follows an operation that took pages from the quota as it went.
func (c *contents) settleGrowth() {
	if c.host == nil {
		c.charged = int64(len(c.heap))
	} else {
		c.settle()
	}
}

// settle makes the charge equal to what the data takes now.
func (c *contents) settle() {
	pages := int64(len(c.heap))
	if c.host != nil {
		var stat unix.Stat_t
		if unix.Fstat(c.host.fd, &stat) != nil {
			return
		}
		pages, c.host.mtime = pagesIn(stat.Blocks*512), stat.Mtim
	}
	c.fs.pages.force(pages - c.charged)
	c.charged = pages
}

// allocateOnHost makes pages exist from index first up to index end, as far as
// the quota allows, and returns where it stopped. Only the host knows which of
// them exist already, so on a full filesystem it tries a page at a time.
func (c *contents) allocateOnHost(first, end int64) (int64, error) {
	const most = 512 // a signal undoes a whole call, so each must be brief
	for first < end {
		count := min(end-first, c.fs.pages.free(), most)
		paid := count > 0 && c.reserve(count)
		if !paid {
			count = 1
		}
		before := c.charged
		// One byte of the last page is enough, and does not offend F_SEAL_GROW.
		err := c.fallocate(unix.FALLOC_FL_KEEP_SIZE, first*pageSize, (count-1)*pageSize+1)
		c.settle()
		if err == nil && !paid && c.charged > before {
			if err = c.punch(first*pageSize, (first+1)*pageSize); err == nil {
				err = unix.ENOSPC
			}
		}
		if err != nil {
			return first, err
		}
		first += count
	}
	return end, nil
}

func (c *contents) fallocate(mode uint32, offset, length int64) error {
	for {
		if err := unix.Fallocate(c.host.fd, mode, offset, length); err != unix.EINTR {
			return err
		}
	}
}

// allocate makes sure that writing from start up to end needs no more space.
func (c *contents) allocate(start, end int64) error {
	first, last := start/pageSize, pagesIn(end)
	if last-first > c.fs.pages.free()+c.charged {
		return unix.ENOSPC
	}
	c.spillIfLarge(last - first)
	if c.host != nil {
		_, err := c.allocateOnHost(first, last)
		return err
	}
	// A size limit far above the host's memory must not size a slice.
	if last-first > c.fs.store.hostPages || !c.heap.allocate(first, last, &c.fs.pages) {
		return unix.ENOSPC
	}
	c.settleGrowth()
	return nil
}

func (c *contents) punch(start, end int64) error {
	defer c.settle()
	if c.host != nil {
		return c.fallocate(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
	}
	c.heap.punch(start, end)
	return nil
}

func (c *contents) truncate(size int64) error {
	if c.host != nil {
		if err := unix.Ftruncate(c.host.fd, size); err != nil {
			return err
		}
	} else if size <= c.size {
		c.heap.punch(size, math.MaxInt64)
	}
	c.size = size
	c.settle()
	return nil
}

// seek answers SEEK_DATA and SEEK_HOLE.
func (c *contents) seek(offset int64, whence vfs.Whence) (int64, error) {
	if offset < 0 || offset >= c.size {
		return 0, unix.ENXIO
	}
	if c.host != nil {
		return unix.Seek(c.host.fd, offset, int(whence))
	}
	index := c.heap.next(offset/pageSize, whence == unix.SEEK_DATA)
	switch {
	case index >= 0 && index < pagesIn(c.size):
		return max(offset, index*pageSize), nil
	case whence == unix.SEEK_DATA:
		return 0, unix.ENXIO
	}
	return c.size, nil
}

func (c *contents) spillIfLarge(morePages int64) {
	if c.host == nil && int64(len(c.heap))+morePages > heapLimit && !c.fs.store.scarce() {
		_ = c.spill() // the heap serves if the host will not
	}
}

// spill moves the data to a memfd.
func (c *contents) spill() error {
	if c.host != nil {
		return nil
	}
	fd, err := c.fs.store.create()
	if err != nil {
		return err
	}
	if err := c.copyTo(fd); err != nil {
		c.fs.store.close(fd)
		return err
	}
	c.host, c.heap = &memfd{fd: fd, readOnly: -1}, nil
	return nil
}

func (c *contents) copyTo(fd int) error {
	if err := unix.Ftruncate(fd, c.size); err != nil {
		return err
	}
	for _, page := range c.heap {
		offset := page.index * pageSize
		var err error
		if data := page.data[:max(min(int64(len(page.data)), c.size-offset), 0)]; len(data) > 0 {
			_, err = transfer(unix.Pwrite, fd, data, offset)
		} else {
			err = unix.Fallocate(fd, unix.FALLOC_FL_KEEP_SIZE, offset, pageSize)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// backing returns a descriptor to map, which stays open until idle or free.
func (c *contents) backing(readOnly bool) (platform.HostFD, error) {
	if err := c.spill(); err != nil {
		return 0, err
	}
	if !c.mapped {
		c.mapped = true
		c.settle()
	}
	if !readOnly {
		return platform.HostFD(c.host.fd), nil
	}
	if c.host.readOnly < 0 {
		fd, err := c.fs.store.readOnly(c.host.fd)
		if err != nil {
			return 0, err
		}
		c.host.readOnly = fd
	}
	return platform.HostFD(c.host.readOnly), nil
}

// idle follows the last close, and so the last mapping. If descriptors are
// scarce, a small file goes back to the heap.
func (c *contents) idle() {
	if c.host == nil {
		return
	}
	c.mapped = false
	if !c.fs.store.scarce() {
		return
	}
	if c.host.readOnly >= 0 {
		c.fs.store.close(c.host.readOnly)
		c.host.readOnly = -1
	}
	// Only a file with no holes and nothing past its end keeps its charge on the heap.
	if c.charged > heapLimit || c.charged != pagesIn(c.size) {
		return
	}
	data := make([]byte, c.size)
	if n, _ := c.read(data, 0); n != len(data) {
		return
	}
	c.closeHost()
	var paid quota
	paid.limit.Store(c.charged)
	c.heap.write(data, 0, &paid)
}

func (c *contents) closeHost() {
	if c.host.readOnly >= 0 {
		c.fs.store.close(c.host.readOnly)
	}
	c.fs.store.close(c.host.fd)
	c.host = nil
}

// free leaves the size, for a stat that found the file just before it went.
func (c *contents) free() {
	if c.host != nil {
		c.closeHost()
	}
	c.heap, c.mapped = nil, false
	c.settle()
}
