package limits

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Samples come often enough that memory filled at fillRate would not pass the limit.
	fillRate      = 4 << 30 // bytes a second
	often, seldom = 10 * time.Millisecond, 250 * time.Millisecond

	// leastVictim is more than a stub holds that has no program.
	leastVictim = 256 << 10
)

// A space is an address space: the stubs that share it, and the bytes that it holds.
type space struct {
	stubs           []int
	private, shared int64
	tables          int64
}

func (s *space) size() int64 { return s.private + s.shared + s.tables }

// A sample is the memory of a sandbox.
type sample struct {
	sentry space
	spaces []*space
	// files is the bytes of files in memory, by the Sentry's count.
	files int64
}

// total takes the larger of two views of files in memory, which are on the Sentry's
// heap, or mapped, or neither.
func (s *sample) total() int64 {
	private, shared := s.sentry.tables, s.sentry.private
	for _, space := range s.spaces {
		private, shared = private+space.private+space.tables, shared+space.shared
	}
	if len(s.spaces) == 0 { // The guest's memory is mapped in the Sentry alone.
		shared += s.sentry.shared
	}
	return private + max(shared, s.files)
}

// Watch stands in for the host's OOM killer until done is closed, unless there is a
// group. abort ends the whole sandbox.
func (h *Host) Watch(done <-chan struct{}, files func() int64, abort func()) {
	if h.sentry == 0 {
		return
	}
	// A Sentry that does not answer must not hold up the samples.
	counts := make(chan int64)
	go func() {
		for {
			select {
			case <-done:
				return
			case counts <- files():
				time.Sleep(seldom / 5)
			}
		}
	}()
	var s sample
	for pause := often; ; {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		select {
		case s.files = <-counts:
		default:
		}
		start := time.Now()
		room := h.check(&s, abort)
		pause = max(often, min(seldom, max(time.Duration(float64(room)/fillRate*float64(time.Second)), 4*time.Since(start))))
	}
}

// check kills the largest process if the sandbox is over its limit, and returns the room that is left.
func (h *Host) check(s *sample, abort func()) (room int64) {
	limit := int64(h.limits.Memory)
	// A sample in which stubs came and went may count an address space twice.
	for range 2 {
		if s.take(h.sentry); s.total() > limit {
			s.apportion()
		}
		if room = limit - s.total(); room >= 0 {
			return room
		}
	}
	h.kills.Add(1)
	slices.SortFunc(s.spaces, func(a, b *space) int { return cmp.Compare(b.size(), a.size()) })
	if len(s.spaces) == 0 || s.spaces[0].size() < leastVictim {
		abort()
	}
	for _, victim := range s.spaces {
		if room >= 0 || victim.size() < leastVictim {
			break
		}
		for _, stub := range victim.stubs {
			kill(stub, h.sentry)
		}
		room += victim.size()
	}
	return 0
}

func canSample(sentry int) error {
	for _, file := range []string{"/proc/%d/task/%[1]d/children", "/proc/%d/smaps_rollup"} {
		if _, err := os.Stat(fmt.Sprintf(file, sentry)); err != nil {
			return err
		}
	}
	if _, errno := kcmp(sentry, sentry); errno != 0 {
		return fmt.Errorf("kcmp: %w", errno)
	}
	return nil
}

// take reads counters, which is cheap, but counts a page once for each process that has it.
func (s *sample) take(sentry int) {
	s.sentry = spaceOf(sentry)
	s.spaces = nil
	threads, _ := threadsOf(sentry) // A Sentry that has gone has none.
	for _, thread := range threads {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", sentry, thread))
		for text := range strings.FieldsSeq(string(children)) {
			stub, _ := strconv.Atoi(text)
			if at, known := slices.BinarySearchFunc(s.spaces, stub, compareSpaces); known {
				s.spaces[at].stubs = append(s.spaces[at].stubs, stub)
			} else if space := spaceOf(stub); space.size() > 0 { // One that is exiting has none.
				s.spaces = slices.Insert(s.spaces, at, &space)
			}
		}
	}
}

// kcmpVM is KCMP_VM. The call gives 0 for the same address space, and 1 or 2 for an order.
const kcmpVM = 1

func kcmp(a, b int) (uintptr, unix.Errno) {
	order, _, errno := unix.Syscall(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM)
	return order, errno
}

func compareSpaces(s *space, stub int) int {
	order, errno := kcmp(s.stubs[0], stub)
	if errno != 0 || order == 1 {
		return -1
	}
	return int(order)
}

func spaceOf(pid int) space {
	status := fields(pid, "status")
	return space{[]int{pid}, (status["RssAnon"] + status["VmSwap"]) << 10, status["RssShmem"] << 10, status["VmPTE"] << 10}
}

// apportion divides each page among those that share it, which takes a walk of the page tables.
func (s *sample) apportion() {
	for _, space := range s.spaces {
		shares := fields(space.stubs[0], "smaps_rollup")
		if _, read := shares["Pss_Anon"]; read {
			space.private, space.shared = (shares["Pss_Anon"]+shares["SwapPss"])<<10, shares["Pss_Shmem"]<<10
		} else {
			*space = spaceOf(space.stubs[0]) // It has probably ended.
		}
	}
}

// fields returns the first number of each line of a process's file, or nothing if it has gone.
func fields(pid int, file string) map[string]int64 {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	numbers := map[string]int64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, ":")
		for first := range strings.FieldsSeq(rest) {
			numbers[name], _ = strconv.ParseInt(first, 10, 64)
			break
		}
	}
	return numbers
}

// kill makes sure that the number still belongs to a stub.
func kill(stub, sentry int) {
	pidfd, err := unix.PidfdOpen(stub, 0)
	if err != nil {
		return
	}
	defer unix.Close(pidfd)
	if fields(stub, "status")["PPid"] == int64(sentry) {
		_ = unix.PidfdSendSignal(pidfd, unix.SIGKILL, nil, 0) // It fails only if the stub has ended.
	}
}
