package boot

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"time"
)

// A Profile is something that the Sentry can measure about itself. The names are pprof's.
type Profile string

// The profiles. All but Stacks, which is text, are in pprof's format.
const (
	CPUProfile   Profile = "cpu"
	HeapProfile  Profile = "heap"
	MutexProfile Profile = "mutex"
	BlockProfile Profile = "block"
	Stacks       Profile = "goroutine"
)

// heapSampling is how many bytes are allocated between samples.
const heapSampling = 64 << 10

// sampleHeap costs memory and time, so it is off until somebody asks. It then stays on.
func sampleHeap(on bool) {
	if on {
		runtime.MemProfileRate = heapSampling
	} else {
		runtime.MemProfileRate = 0
	}
}

// profile measures for a time, or until the channel closes.
func (s *session) profile(request, reply *message) error {
	body, err := decode[profileBody](request)
	if err != nil {
		return err
	}
	if _, taken := s.profiles.LoadOrStore(body.Kind, true); taken {
		return fmt.Errorf("another %s profile of this sandbox is being taken", body.Kind)
	}
	defer s.profiles.Delete(body.Kind)
	wait := func() {
		select {
		case <-time.After(body.Time):
		case <-s.closed:
		}
	}
	var out bytes.Buffer
	defer func() { reply.body = out.Bytes() }()
	switch body.Kind {
	case CPUProfile:
		if err := pprof.StartCPUProfile(&out); err != nil {
			return err
		}
		wait()
		pprof.StopCPUProfile()
		return nil
	case Stacks:
		const asInACrash = 2
		return pprof.Lookup(string(Stacks)).WriteTo(&out, asInACrash)
	case HeapProfile:
		sampleHeap(true)
		wait()
		runtime.GC() // A sample counts once a collection has seen it.
	case MutexProfile:
		defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
		wait()
	case BlockProfile:
		runtime.SetBlockProfileRate(int(10 * time.Microsecond))
		defer runtime.SetBlockProfileRate(0)
		wait()
	default:
		return errors.New("the Sentry has no such profile; it is of another version of Redoubt")
	}
	return pprof.Lookup(string(body.Kind)).WriteTo(&out, 0)
}
