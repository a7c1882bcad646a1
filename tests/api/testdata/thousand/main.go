// Thousand runs commands of every kind in one sandbox. It prints a line after the first
// hundred and after a thousand more, and goes on when it has read one. It fails if it
// has then more goroutines, descriptors or live memory than before.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/sandbox"
)

func main() {
	if os.Getenv("FORGET_INIT") == "" {
		sandbox.Init()
	}
	r := sandbox.Runtime{StateDir: os.Args[1]}
	// The first sandbox has Go open what it keeps for good, such as its poller.
	session(&r, func(*sandbox.Sandbox) {})
	outside := measure()
	session(&r, func(box *sandbox.Sandbox) {
		input := bufio.NewScanner(os.Stdin)
		batch := func(n int) {
			// The collector would close files that were forgotten.
			defer debug.SetGCPercent(debug.SetGCPercent(-1))
			before := descriptors()
			for i := range n {
				if err := command(box, i); err != nil {
					log.Fatalf("command %d: %v", i, err)
				}
			}
			if now := descriptors(); now > before {
				log.Fatalf("this process has %d descriptors, and it had %d", now, before)
			}
			fmt.Println("ran", n)
			input.Scan()
		}
		batch(100)
		warm := measure()
		batch(1000)
		settle("after the commands", warm)
	})
	for range 10 {
		session(&r, func(*sandbox.Sandbox) {})
	}
	settle("after Close", outside)
}

func session(r *sandbox.Runtime, use func(*sandbox.Sandbox)) {
	box, err := r.Start(context.Background(), sandbox.Config{Name: "thousand"})
	if err != nil {
		log.Fatal(err)
	}
	use(box)
	if err := box.Close(); err != nil {
		log.Fatal(err)
	}
}

// command runs one that is right in every detail, or says what is wrong with it.
func command(box *sandbox.Sandbox, i int) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	text := fmt.Sprintln(i)
	cmd := box.Command(ctx, "cat")
	switch i % 10 {
	case 0: // It fails, and leaves an orphan.
		err := box.Command(ctx, "sh", "-c", "true & exit 3").Run()
		if exit, ok := errors.AsType[*sandbox.ExitError](err); !ok || exit.Status != 3 {
			return fmt.Errorf("got %v, want status 3", err)
		}
		return nil
	case 1:
		if err := box.Command(ctx, "no-such-program").Run(); !errors.Is(err, sandbox.ErrNotFound) {
			return fmt.Errorf("got %v, want no program", err)
		}
		cmd = box.Command(ctx, "sleep", "1000")
		if err := cmd.Start(); err != nil {
			return err
		}
		cancel()
		if err := cmd.Wait(); !errors.Is(err, context.Canceled) {
			return fmt.Errorf("got %v, want it cancelled", err)
		}
		return nil
	case 2:
		if err := box.WriteFile("/tmp/text", []byte(text), 0o600); err != nil {
			return err
		}
		cmd.Args = append(cmd.Args, "/tmp/text")
	default:
		cmd.Stdin = strings.NewReader(text)
	}
	if out, err := cmd.Output(); err != nil || string(out) != text {
		return fmt.Errorf("got %q and %v", out, err)
	}
	return nil
}

func descriptors() int {
	open, _ := os.ReadDir("/proc/self/fd")
	return len(open)
}

type holdings struct{ goroutines, descriptors, objects int }

func measure() holdings {
	var memory runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return holdings{runtime.NumGoroutine(), descriptors(), int(memory.HeapObjects)}
}

// settle waits for goroutines that are on their way out. The runtime keeps some objects
// for each thread, but not one for each command.
func settle(when string, before holdings) {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		now := measure()
		if now.goroutines <= before.goroutines && now.descriptors <= before.descriptors && now.objects < before.objects+500 {
			log.Printf("%s: %+v, from %+v", when, now, before)
			return
		} else if time.Since(start) > 30*time.Second {
			log.Fatalf("%s this process has %+v, and it had %+v", when, now, before)
		}
	}
}
