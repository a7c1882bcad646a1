package pipe

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"
)

func TestRingIsABoundedQueueOfBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := ring{capacity: 4}
		var model []byte
		var next byte
		sizes := rapid.IntRange(1, 3*pageSize)
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				src := make([]byte, sizes.Draw(t, "size"))
				for i := range src {
					next = (next + 1) % 251
					src[i] = next
				}
				room := r.room()
				n := r.put(src, false)
				if n < min(room, len(src)) || len(src) <= pageSize && n != 0 && n != len(src) {
					t.Fatalf("put %d of %d bytes, with room for %d", n, len(src), room)
				}
				model = append(model, src[:n]...)
			},
			"take": func(t *rapid.T) {
				dst := make([]byte, sizes.Draw(t, "size"))
				want := model[:min(len(dst), len(model))]
				if !bytes.Equal(dst[:r.take(dst)], want) {
					t.Fatal("took other bytes than were put")
				}
				model = model[len(want):]
			},
			"resize": func(t *rapid.T) {
				if capacity := 1 << rapid.IntRange(0, 3).Draw(t, "order"); capacity >= r.used {
					r.resize(capacity)
				}
			},
			"": func(t *rapid.T) {
				all := make([]byte, r.capacity*pageSize)
				if r.size != len(model) || !bytes.Equal(all[:r.peek(all)], model) {
					t.Fatalf("the ring has %d bytes, which are not the %d put", r.size, len(model))
				}
			},
		})
	})
}

func TestLightTrafficNeedsOnePage(t *testing.T) {
	r, message := ring{capacity: defaultSlots}, make([]byte, 3000)
	for range 100 {
		r.put(message, false)
		r.take(message)
	}
	for i, s := range r.slots {
		if (s.page != nil) != (i == 0) {
			t.Errorf("slot %d has a page: %v", i, s.page != nil)
		}
	}
}
