package host

import (
	"bufio"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/redoubt-sandbox/redoubt/platform"
)

// FindVDSO returns this process's mappings of the vDSO and its data, in order, and
// which of them is the code. They work anywhere, as long as they keep their distances.
func FindVDSO() (all []platform.Range, code platform.Range, err error) {
	maps, err := os.Open("/proc/self/maps")
	if err != nil {
		return nil, code, err
	}
	defer maps.Close()
	lines := bufio.NewScanner(maps)
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) != 6 || fields[5] != "[vdso]" && !strings.HasPrefix(fields[5], "[vvar") {
			continue
		}
		from, to, _ := strings.Cut(fields[0], "-")
		start, startErr := strconv.ParseUint(from, 16, 64)
		end, endErr := strconv.ParseUint(to, 16, 64)
		if err := errors.Join(startErr, endErr); err != nil {
			return nil, code, err
		}
		r := platform.Range{Start: platform.Addr(start), End: platform.Addr(end)}
		if all = append(all, r); fields[5] == "[vdso]" {
			code = r
		}
	}
	return all, code, lines.Err()
}
