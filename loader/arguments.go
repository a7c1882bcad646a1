package loader

import (
	"bytes"
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/platform"
	"github.com/redoubt-sandbox/redoubt/sentry/guest"
)

const (
	pointerSize = 8

	// maxArgument bounds one argument or variable, with its zero byte.
	maxArgument = 32 * platform.PageSize
)

// argumentSpace is how much the strings of a new program and the pointers to
// them may take up, for a given RLIMIT_STACK.
func argumentSpace(maxStack uint64) int { return int(max(min(maxStack/4, 6<<20), 128<<10)) }

// A StringList is a guest pointer to strings that end with a null pointer. It
// may be null itself.
type StringList = guest.Ptr[guest.String]

// ReadArguments reads the argv and envp of execve.
func ReadArguments(m guest.Memory, argv, envp StringList, maxStack uint64) (args, env []string, err error) {
	r := listReader{memory: m, pages: map[guest.Addr]*[platform.PageSize]byte{}, space: argumentSpace(maxStack)}
	if args, err = r.list(guest.Addr(argv)); err == nil {
		env, err = r.list(guest.Addr(envp))
	}
	return args, env, err
}

// A listReader copies each page once, since the strings lie close together.
type listReader struct {
	memory guest.Memory
	pages  map[guest.Addr]*[platform.PageSize]byte
	space  int
}

// from returns the memory from addr to the end of its page.
func (r *listReader) from(addr guest.Addr) ([]byte, error) {
	const maxPages = 64
	start := addr.RoundDown()
	page := r.pages[start]
	if page == nil {
		if len(r.pages) == maxPages {
			clear(r.pages)
		}
		page = new([platform.PageSize]byte)
		if _, err := r.memory.CopyIn(start, page[:]); err != nil {
			return nil, err
		}
		r.pages[start] = page
	}
	return page[addr-start:], nil
}

func (r *listReader) list(addr guest.Addr) ([]string, error) {
	var all []string
	for ; addr != 0; addr += pointerSize {
		pointer, err := r.pointer(addr)
		if err != nil || pointer == 0 {
			return all, err
		}
		text, err := r.text(pointer)
		if err != nil {
			return nil, err
		}
		if r.space -= pointerSize + len(text) + 1; r.space < 0 {
			return nil, unix.E2BIG
		}
		all = append(all, text)
	}
	return all, nil
}

func (r *listReader) pointer(addr guest.Addr) (guest.Addr, error) {
	data, err := r.from(addr)
	if err != nil {
		return 0, err
	}
	if len(data) < pointerSize {
		return guest.Ptr[guest.Addr](addr).Load(r.memory)
	}
	return guest.Addr(binary.LittleEndian.Uint64(data)), nil
}

func (r *listReader) text(addr guest.Addr) (string, error) {
	var start []byte
	for len(start) < maxArgument {
		data, err := r.from(addr + guest.Addr(len(start)))
		if err != nil {
			return "", err
		}
		if end := bytes.IndexByte(data, 0); end >= 0 {
			return string(start) + string(data[:end]), nil
		}
		start = append(start, data...)
	}
	return "", unix.E2BIG
}

// checkArguments refuses strings that do not fit on a new stack.
func checkArguments(p Program, maxStack uint64) error {
	size := len(p.Path) + 1
	for _, list := range [][]string{p.Args, p.Env} {
		for _, text := range list {
			if len(text) >= maxArgument {
				return refusal(unix.E2BIG, "an argument or environment variable is 128 KiB or longer")
			}
			size += pointerSize + len(text) + 1
		}
	}
	if size > argumentSpace(maxStack) {
		return refusal(unix.E2BIG, "the arguments and environment take more than a quarter of the stack limit")
	}
	return nil
}
