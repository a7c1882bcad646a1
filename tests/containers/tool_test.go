package containers

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// toolPath is where a guest finds this program, which then does what a shell cannot.
const toolPath = "/tool"

func check[T any](value T, err error) T {
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	return value
}

func runTool(name string, args []string) {
	switch name {
	case "serve":
		listener := check(net.Listen(args[0], args[1]))
		fmt.Println("ready")
		shout(check(listener.Accept()))
	case "ask":
		fmt.Println(check(ask(args[0], args[1], args[2])))
	case "watch":
		watch(args)
	case "eat":
		memory := check(unix.Mmap(-1, 0, check(strconv.Atoi(args[0]))<<20, unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON))
		for {
			for i := 0; i < len(memory); i += 4096 {
				memory[i]++
			}
		}
	case "sysinfo":
		var info unix.Sysinfo_t
		check(0, unix.Sysinfo(&info))
		fmt.Println(info.Totalram * uint64(info.Unit))
	case "map":
		fd := check(unix.Open(args[0], unix.O_RDWR, 0))
		check(unix.Mmap(fd, 0, 1, unix.PROT_WRITE, unix.MAP_SHARED))[0] = args[1][0]
	}
	syscall.Exit(0)
}

// shout answers a connection, once that has sent all, with the same in capitals.
func shout(c net.Conn) {
	defer c.Close()
	text, _ := io.ReadAll(c)
	_, _ = io.WriteString(c, strings.ToUpper(string(text)))
}

func ask(network, address, text string) (string, error) {
	c, err := net.Dial(network, address)
	if err != nil {
		return "", err
	}
	defer c.Close()
	if _, err := io.WriteString(c, text); err != nil {
		return "", err
	}
	if err := c.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		return "", err
	}
	answer := make([]byte, 0, 1<<20)
	for {
		n, err := c.Read(answer[len(answer):cap(answer)])
		if err != nil {
			return string(answer), nil
		}
		answer = answer[:len(answer)+n]
	}
}

// watch prints the changes to some paths, until a file called "end" is made in one.
func watch(paths []string) {
	names := map[uint32]string{
		unix.IN_CREATE: "create", unix.IN_DELETE: "delete", unix.IN_MODIFY: "modify", unix.IN_ATTRIB: "attrib",
		unix.IN_CLOSE_WRITE: "close", unix.IN_MOVED_FROM: "from", unix.IN_MOVED_TO: "to", unix.IN_DELETE_SELF: "gone",
	}
	var mask uint32
	for bit := range names {
		mask |= bit
	}
	fd, watched := check(unix.InotifyInit()), map[int]string{}
	for _, path := range paths {
		watched[check(unix.InotifyAddWatch(fd, path, mask))] = path
	}
	fmt.Println("ready")
	var moved uint32
	for buffer := make([]byte, 4096); ; {
		for rest := buffer[:check(unix.Read(fd, buffer))]; len(rest) > 0; {
			field := func(i int) uint32 { return binary.LittleEndian.Uint32(rest[4*i:]) }
			end := unix.SizeofInotifyEvent + field(3)
			kind, name := names[field(1)&^unix.IN_ISDIR], unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end])
			switch {
			case name == "end":
				return
			case kind == "from":
				moved = field(2)
			case kind == "to" && (moved == 0 || moved != field(2)):
				kind = "unpaired"
			}
			if kind != "" {
				fmt.Println(kind, strings.TrimSuffix(watched[int(field(0))]+"/"+name, "/"))
			}
			rest = rest[end:]
		}
	}
}
