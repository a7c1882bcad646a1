package tmpfs

import (
	"cmp"
	"slices"
)

// heapPages is sparse data on the Go heap, in order of page index.
type heapPages []heapPage

// A heapPage is zero after its data, so a tiny file takes little room.
type heapPage struct {
	index int64
	data  []byte
}

// find returns the position of a page, or of the first one after it.
func (h heapPages) find(index int64) (int, bool) {
	return slices.BinarySearchFunc(h, index, func(p heapPage, index int64) int { return cmp.Compare(p.index, index) })
}

// between returns the positions of the pages from index first up to index end.
func (h heapPages) between(first, end int64) (from, to int) {
	from, _ = h.find(first)
	to, _ = h.find(end)
	return from, max(from, to)
}

func (h heapPages) read(dst []byte, offset int64) {
	for len(dst) > 0 {
		start := int(offset % pageSize)
		part := dst[:min(len(dst), pageSize-start)]
		copied := 0
		if i, ok := h.find(offset / pageSize); ok && start < len(h[i].data) {
			copied = copy(part, h[i].data[start:])
		}
		clear(part[copied:])
		dst, offset = dst[len(part):], offset+int64(len(part))
	}
}

// write stops at the first new page that space cannot pay for.
func (h *heapPages) write(src []byte, offset int64, space *quota) int {
	done := 0
	for done < len(src) {
		i, ok := h.find(offset / pageSize)
		if !ok {
			if !space.take(1) {
				break
			}
			*h = slices.Insert(*h, i, heapPage{index: offset / pageSize})
		}
		page, start := &(*h)[i], int(offset%pageSize)
		end := min(start+len(src)-done, pageSize)
		if end > cap(page.data) {
			page.data = append(make([]byte, 0, min(max(end, 2*cap(page.data)), pageSize)), page.data...)
		}
		// The bytes beyond a page's length are always zero.
		page.data = page.data[:max(end, len(page.data))]
		n := copy(page.data[start:end], src[done:])
		done, offset = done+n, offset+int64(n)
	}
	return done
}

// allocate makes the pages from index first up to index end exist, if space
// can pay for them all.
func (h *heapPages) allocate(first, end int64, space *quota) bool {
	from, to := h.between(first, end)
	if !space.take(end - first - int64(to-from)) {
		return false
	}
	filled := make(heapPages, end-first)
	for i := range filled {
		filled[i].index = first + int64(i)
	}
	for _, page := range (*h)[from:to] {
		filled[page.index-first] = page
	}
	*h = slices.Replace(*h, from, to, filled...)
	return true
}

// punch zeroes the bytes from start up to end, and drops the whole pages among them.
func (h *heapPages) punch(start, end int64) {
	from, to := h.between(pagesIn(start), end/pageSize)
	*h = slices.Delete(*h, from, to)
	for _, index := range []int64{start / pageSize, end / pageSize} {
		if i, ok := h.find(index); ok {
			data, base := (*h)[i].data, index*pageSize
			length := int64(len(data))
			clear(data[min(max(start-base, 0), length):min(end-base, length)])
		}
	}
}

// next returns the index of the first page at or after index that exists, or
// that does not. It returns -1 if there is none.
func (h heapPages) next(index int64, exists bool) int64 {
	i, _ := h.find(index)
	if exists {
		if i == len(h) {
			return -1
		}
		return h[i].index
	}
	for ; i < len(h) && h[i].index == index; i++ {
		index++
	}
	return index
}
