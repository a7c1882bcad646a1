package syscalls

import (
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/sentry/guest"
	"github.com/redoubt-sandbox/redoubt/sentry/kernel"
	"github.com/redoubt-sandbox/redoubt/sentry/vfs"
)

// How much a trace shows. With these, no event comes near trace.MaxLine.
const (
	maxShownData    = 32
	maxShownString  = 256
	maxShownStrings = 32
	maxShownItems   = 8
	maxShownPath    = 2 * unix.PathMax
)

// A Decoder shows the arguments of one call. It reads guest memory apart from the
// handler, so another thread can make the two see different things.
type Decoder struct {
	entry     *entry // nil if the call has no handler
	t         *kernel.Task
	registers kernel.SyscallArgs

	// These are set once the call has succeeded.
	returned bool
	result   uint64

	// index is the argument being shown.
	index int
	text  []byte

	// What the arguments so far have had.
	dir      vfs.FD // the last descriptor, and
	afterDir int    // the index that follows it
	hasPath  bool
	paths    []string
	code     string
	room     int32                           // for a returnedAddress or a returnedMessage
	outputs  [len(kernel.SyscallArgs{})]bool // those to show again once the call has returned

	scratch [128]byte
}

// Begin appends the arguments to shown. Those of a call with no handler are all numbers.
func (d *Decoder) Begin(table *Table, t *kernel.Task, call *kernel.Syscall, shown []string) []string {
	if d.t, d.registers = t, call.Args; !call.Foreign {
		d.entry = table.find(call.Number)
	}
	e := d.entry
	var ends [len(d.registers)]int
	count := len(ends)
	if e != nil {
		count = len(e.params)
	}
	d.text = d.text[:0]
	for d.index = range count {
		if e != nil {
			e.params[d.index].show(d, d.registers[d.index])
		} else {
			d.hex(d.registers[d.index])
		}
		ends[d.index] = len(d.text)
	}
	text, start := string(d.text), 0
	for _, end := range ends[:count] {
		shown, start = append(shown, text[start:end]), end
	}
	return shown
}

// Code is the operation that the call picks, if its syscall has Codes.
func (d *Decoder) Code() string { return d.code }

// Paths are the absolute paths that the call names.
func (d *Decoder) Paths() []string { return d.paths }

// HasHandler reports whether the syscall is implemented.
func (d *Decoder) HasHandler() bool { return d.entry != nil }

// MayHaveRefused reports whether a handler's errno may stand for something that it leaves out.
func (d *Decoder) MayHaveRefused(errno unix.Errno) bool { return d.entry.mayHaveRefused(errno) }

// Succeeded replaces those of the arguments that a handler has filled in. It returns the
// result's text, which is empty for a plain number.
func (d *Decoder) Succeeded(result uint64, shown []string) string {
	e := d.entry
	d.returned, d.result = true, result
	for d.index = range e.params {
		if d.outputs[d.index] {
			d.text = d.text[:0]
			e.params[d.index].show(d, d.registers[d.index])
			shown[d.index] = string(d.text)
		}
	}
	switch e.result.(type) {
	case typed[int], typed[int64], typed[vfs.FD], typed[kernel.PID]:
		return ""
	}
	d.text = d.text[:0]
	e.result.show(d, result)
	if string(d.text) == string(strconv.AppendInt(d.scratch[:0], int64(result), 10)) {
		return ""
	}
	return string(d.text)
}

// Emptied returns a Decoder for the next call, which reuses this one's memory.
func (d *Decoder) Emptied() Decoder { return Decoder{text: d.text, paths: d.paths[:0]} }

func (d *Decoder) add(text string) { d.text = append(d.text, text...) }

func (d *Decoder) number(n int64) { d.text = strconv.AppendInt(d.text, n, 10) }

func (d *Decoder) hex(n uint64) { d.text = strconv.AppendUint(append(d.text, "0x"...), n, 16) }

func (d *Decoder) address(at guest.Addr) {
	if at == 0 {
		d.add("NULL")
	} else {
		d.hex(uint64(at))
	}
}

func (d *Decoder) quote(text string, cut bool) {
	if d.text = strconv.AppendQuote(d.text, text); cut {
		d.add("...")
	}
}

// next is the argument after this one, which for a buffer is its size.
func (d *Decoder) next() uint64 { return d.registers[d.index+1] }

// filled reports whether an output can be read. If not, it shows as its address.
func (d *Decoder) filled(at guest.Addr) bool {
	if d.returned {
		return true
	}
	d.outputs[d.index] = at != 0
	d.address(at)
	return false
}

// load reads at most len(d.scratch) bytes, or shows their address.
func (d *Decoder) load(at guest.Addr, size uint64) ([]byte, bool) {
	data := d.scratch[:min(size, uint64(len(d.scratch)))]
	if at != 0 {
		if _, err := d.t.CopyIn(at, data); err == nil {
			return data, true
		}
	}
	d.address(at)
	return nil, false
}

// loadAs reads a T, or shows its address.
func loadAs[T any](d *Decoder, at guest.Ptr[T]) (value T, ok bool) {
	if at == 0 {
		d.address(0)
		return value, false
	}
	value, err := at.Load(d.t)
	if err != nil {
		d.address(at.Addr())
	}
	return value, err == nil
}
