package host

import (
	"bytes"
	"os"
	"strconv"
)

// An Overcommit is a value of vm.overcommit_memory.
type Overcommit int

// How much memory the host promises.
const (
	OvercommitUnknown Overcommit = iota - 1
	OvercommitByGuess
	OvercommitAlways
	OvercommitNever
)

// OvercommitPolicy reads the host's setting.
func OvercommitPolicy() Overcommit {
	return Overcommit(sysctl("vm/overcommit_memory", int(OvercommitUnknown)))
}

// UsualMappings is Linux's default for vm.max_map_count.
const UsualMappings = 65530

// MaxMappings reads how many mappings a host process may have, or returns otherwise.
func MaxMappings(otherwise int) int { return sysctl("vm/max_map_count", otherwise) }

func sysctl(name string, otherwise int) int {
	text, _ := os.ReadFile("/proc/sys/" + name)
	if value, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil {
		return value
	}
	return otherwise
}
