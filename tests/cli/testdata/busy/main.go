// Busy keeps 100 goroutines in loops that only a signal can preempt, while the
// garbage collector stops the world.
package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
)

func main() {
	var (
		stop              atomic.Bool
		running, finished atomic.Int32
		all               sync.WaitGroup
	)
	for range 100 {
		all.Go(func() {
			running.Add(1)
			for !stop.Load() {
			}
			finished.Add(1)
		})
	}
	for running.Load() < 100 {
		runtime.Gosched()
	}
	runtime.ReadMemStats(new(runtime.MemStats))
	stop.Store(true)
	all.Wait()
	fmt.Println(finished.Load(), "goroutines finished")
}
