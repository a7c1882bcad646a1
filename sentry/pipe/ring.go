package pipe

import "github.com/redoubt-sandbox/redoubt/platform"

// pageSize is what one slot holds, and also PIPE_BUF.
const pageSize = platform.PageSize

// A slot holds the bytes page[start:end].
type slot struct {
	page       *[pageSize]byte
	start, end int
	packet     bool
}

func (s *slot) bytes() []byte { return s.page[s.start:s.end] }

// A ring is a queue of bytes in page-sized slots. Linux counts a pipe's room in
// slots too, and programs can see that. A slot gets its page when first used
// and keeps it; an empty ring starts over at its first slot, so that light
// traffic needs one page.
type ring struct {
	slots       []slot // nil until the first write
	capacity    int    // in slots, a power of two
	first, used int
	size        int // in bytes
}

func (r *ring) at(i int) *slot { return &r.slots[(r.first+i)&(r.capacity-1)] }

func (r *ring) full() bool { return r.used == r.capacity }

// room is how many bytes the free slots hold.
func (r *ring) room() int { return (r.capacity - r.used) * pageSize }

// put appends as much of src as fits. A write of at most a page is never split.
func (r *ring) put(src []byte, packets bool) int {
	if r.slots == nil {
		r.slots = make([]slot, r.capacity)
	}
	n := 0
	if odd := len(src) % pageSize; r.used > 0 {
		if last := r.at(r.used - 1); !last.packet && last.end+odd <= pageSize {
			n = copy(last.page[last.end:], src[:odd])
			last.end += n
		}
	}
	for n < len(src) && !r.full() {
		s := r.at(r.used)
		if s.page == nil {
			s.page = new([pageSize]byte)
		}
		s.start, s.end, s.packet = 0, copy(s.page[:], src[n:]), packets
		n += s.end
		r.used++
	}
	r.size += n
	return n
}

// peek copies the first bytes to dst, and leaves them queued.
func (r *ring) peek(dst []byte) int {
	n := 0
	for i := 0; i < r.used && n < len(dst); i++ {
		n += copy(dst[n:], r.at(i).bytes())
	}
	return n
}

// drop removes the first n bytes.
func (r *ring) drop(n int) {
	r.size -= n
	for n > 0 {
		s := r.at(0)
		step := min(n, s.end-s.start)
		s.start += step
		n -= step
		if s.start == s.end {
			r.first++
			r.used--
		}
	}
	if r.used == 0 {
		r.first = 0
	}
}

// take moves bytes to dst. It stops after a packet, and discards the part of
// the packet that does not fit.
func (r *ring) take(dst []byte) int {
	n := 0
	for r.used > 0 && n < len(dst) {
		s := r.at(0)
		copied := copy(dst[n:], s.bytes())
		n += copied
		if s.packet {
			r.drop(s.end - s.start)
			break
		}
		r.drop(copied)
	}
	return n
}

// resize changes the number of slots to capacity, which is at least r.used.
func (r *ring) resize(capacity int) {
	var slots []slot
	if r.used > 0 {
		slots = make([]slot, capacity)
		for i := range r.used {
			slots[i] = *r.at(i)
		}
	}
	r.slots, r.capacity, r.first = slots, capacity, 0
}
