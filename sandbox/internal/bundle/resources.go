package bundle

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/redoubt-sandbox/redoubt/boot"
)

// defaultPeriod is Linux's period for a quota of processor time, in microseconds.
const defaultPeriod = 100_000

// Limit returns the limits that a Sentry knows, changed by r. In r, as engines
// write it, 0 keeps a limit and a negative number lifts it.
func Limit(limits boot.Resources, r *specs.LinuxResources) (boot.Resources, error) {
	if r == nil {
		return limits, nil
	}
	set := func(limit *int64, value int64) {
		if value != 0 {
			*limit = max(value, 0)
		}
	}
	signed := func(value *uint64) int64 { return int64(min(orZero(value), math.MaxInt64)) }
	set(&limits.Tasks, orZero(r.Pids).Limit)
	memory, cpu := orZero(r.Memory), orZero(r.CPU)
	set(&limits.Memory, orZero(memory.Limit))
	set(&limits.MemoryAndSwap, orZero(memory.Swap))
	set(&limits.CPUQuota, orZero(cpu.Quota))
	set(&limits.CPUPeriod, signed(cpu.Period))
	set(&limits.CPUShares, signed(cpu.Shares))
	limits.CPUs = cmp.Or(r.Unified["cpuset.cpus"], cpu.Cpus, limits.CPUs)

	for file, fields := range map[string][]*int64{
		"pids.max": {&limits.Tasks}, "memory.max": {&limits.Memory}, "cpu.max": {&limits.CPUQuota, &limits.CPUPeriod},
	} {
		for i, text := range strings.Fields(r.Unified[file]) {
			value, err := parseSize(text)
			if text == "max" {
				value, err = -1, nil
			}
			if err != nil || i >= len(fields) {
				return limits, fmt.Errorf("linux.resources.unified: %s is not a value of %s", strconv.Quote(r.Unified[file]), file)
			}
			set(fields[i], value)
		}
	}
	if limits.CPUQuota != 0 {
		limits.CPUPeriod = cmp.Or(limits.CPUPeriod, defaultPeriod)
	}
	return limits, nil
}

// ParseBytes reads a size as `update` takes it: -1 for no limit, or bytes with an
// optional k, m, g or t, which b or ib may follow.
func ParseBytes(text string) (int64, error) {
	if text == "-1" {
		return -1, nil
	}
	size, err := parseSize(strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(text), "b"), "i"))
	if err != nil {
		return 0, fmt.Errorf("%q is not a valid size", text)
	}
	return size, nil
}
