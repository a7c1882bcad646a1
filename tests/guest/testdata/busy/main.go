// Busy needs its goroutines preempted by signals, with their vector registers
// intact, and a fault turned into a panic.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

func fault(p *int) (failure any) {
	defer func() { failure = recover() }()
	return *p
}

func main() {
	var sums [100]float64
	var wg sync.WaitGroup
	for i := range sums {
		wg.Go(func() {
			sum := 0.0
			for n := range 5_000_000 {
				sum += float64(n % (i + 2))
			}
			sums[i] = sum
		})
	}
	runtime.GC()
	wg.Wait()
	fmt.Println(sums, fault(nil))
}
