package policy

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Limits bound what a sandbox uses, with 0 for none.
type Limits struct {
	Memory Bytes
	// CPUs is how many processors it may keep busy.
	CPUs float64
	// Tasks counts processes and threads.
	Tasks   int64
	Timeout time.Duration
}

// Bytes is an amount of memory.
type Bytes int64

// minMemory leaves a small program room beside the Sentry and the gofer.
const minMemory Bytes = 32 << 20

// String uses the largest unit that is exact.
func (b Bytes) String() string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB"}
	for ; b != 0 && b%1024 == 0 && len(units) > 1; b /= 1024 {
		units = units[1:]
	}
	return strconv.FormatInt(int64(b), 10) + units[0]
}

// decimal reads digits with an optional point, and no sign, exponent or name.
func decimal(text string) (float64, bool) {
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && strings.Trim(text, "0123456789.") == ""
}

// parseMemory takes K, KB and KiB all as 1024, like Docker.
func parseMemory(text string) (Bytes, error) {
	number, unit := strings.TrimSuffix(strings.ToLower(text), "b"), 1.0
	for i, letter := range []string{"k", "m", "g", "t"} {
		if rest, ok := strings.CutSuffix(strings.TrimSuffix(number, "i"), letter); ok {
			number, unit = rest, math.Ldexp(1, 10*(i+1))
			break
		}
	}
	n, ok := decimal(strings.TrimSpace(number))
	if n *= unit; !ok || n > 1<<60 {
		return 0, errors.New("use a size such as 512M or 1.5G")
	} else if Bytes(n) < minMemory {
		return 0, fmt.Errorf("that is %d bytes, and a sandbox needs %v; use a size such as 512M", Bytes(n), minMemory)
	}
	return Bytes(n), nil
}

func parseCPUs(text string) (float64, error) {
	n, ok := decimal(text)
	if !ok || n < 0.01 || n > 1<<16 {
		return 0, errors.New("use a number of processors from 0.01 up, such as 2 or 0.5")
	}
	return n, nil
}

func parseTasks(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return 0, errors.New("use a whole number from 1 up")
	}
	return n, nil
}

// parseTimeout takes a bare number as seconds, like timeout(1).
func parseTimeout(text string) (time.Duration, error) {
	if _, bare := decimal(text); bare {
		text += "s"
	}
	words := strings.Fields(strings.ToLower(text))
	d, err := time.ParseDuration(strings.Join(words, ""))
	for i := 1; i < len(words); i++ {
		if before := words[i-1]; before[len(before)-1] <= '9' && words[i][0] <= '9' {
			d = 0 // "1 30s" is not 130 seconds.
		}
	}
	if err != nil || d <= 0 {
		return 0, errors.New("use a time above 0, such as 90s, 10m or 1h30m")
	}
	return d, nil
}
