// Command peer is either end of a conversation. It prints what it saw, with the
// name of any error.
package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Each line of standard input is a command, and gets one line in answer.
func main() {
	listeners := map[string]io.Closer{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		w := append(strings.Fields(lines.Text()), "", "", "")
		network, address := w[1], w[2]
		size, _ := strconv.Atoi(w[3])
		var answer string
		var err error
		switch w[0] {
		case "describe":
			answer, err = describe(w[1])
		case "serve", "count", "reset":
			var l io.Closer
			if l, err = serve(w[0], network, address); err == nil {
				listeners[network+address] = l
			}
		case "stop":
			err = listeners[network+address].Close()
		case "echo":
			answer, err = echo(network, address, size)
		case "ping":
			err = ping(netip.MustParseAddr(w[1]))
		case "send-and-exit":
			if err = send(network, address, size); err == nil {
				fmt.Println("ok")
				return
			}
		case "counted":
			answer = <-counts
		default:
			err = errors.New("no such command")
		}
		fmt.Println(show(answer, err))
	}
}

func show(answer string, err error) string {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return unix.ErrnoName(errno)
	} else if err != nil {
		return err.Error()
	}
	return strings.TrimSpace("ok " + answer)
}

func describe(name string) (string, error) {
	i, err := net.InterfaceByName(name)
	if err != nil {
		return "", errors.New("absent")
	}
	addresses, err := i.Addrs()
	return fmt.Sprint(i.Index, " ", i.MTU, " ", i.HardwareAddr, " ", addresses), err
}

var counts = make(chan string, 16)

// serve starts a server. That of "serve" answers with the client's address and then its data.
func serve(how, network, address string) (io.Closer, error) {
	if strings.HasPrefix(network, "udp") {
		c, err := net.ListenPacket(network, address)
		go func() {
			for data := make([]byte, 1<<16); err == nil; {
				n, from, err := c.ReadFrom(data)
				if err != nil {
					return
				} else if how == "count" {
					counts <- strconv.Itoa(n)
				} else {
					c.WriteTo(append([]byte(host(from)+"\n"), data[:n]...), from)
				}
			}
		}()
		return c, err
	}
	l, err := net.Listen(network, address)
	go func() {
		for err == nil {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go answer(how, c.(*net.TCPConn))
		}
	}()
	return l, err
}

func answer(how string, c *net.TCPConn) {
	defer c.Close()
	switch how {
	case "serve":
		fmt.Fprintln(c, host(c.RemoteAddr()))
		io.Copy(struct{ io.Writer }{c}, struct{ io.Reader }{c})
	case "count":
		time.Sleep(100 * time.Millisecond)
		n, err := io.Copy(io.Discard, c)
		if err != nil {
			counts <- err.Error()
		} else {
			counts <- fmt.Sprint(n)
		}
	case "reset":
		c.Read(make([]byte, 1))
		c.SetLinger(0)
	}
}

func host(a net.Addr) string { return netip.MustParseAddrPort(a.String()).Addr().Unmap().String() }

const patience = 20 * time.Second

// echo returns the address by which the server knew this end.
func echo(network, address string, size int) (string, error) {
	c, err := net.DialTimeout(network, address, patience)
	if err != nil {
		return "", err
	}
	defer c.Close()
	c.SetDeadline(time.Now().Add(patience))
	sent := make([]byte, size)
	rand.Read(sent)
	var got []byte
	if stream, ok := c.(*net.TCPConn); ok {
		go func() {
			stream.Write(sent)
			if size > 1 { // One byte leaves the connection open, for a reset.
				stream.CloseWrite()
			}
		}()
		got, err = io.ReadAll(c)
	} else if _, err = c.Write(sent); err == nil {
		got = make([]byte, 1<<16)
		var n int
		n, err = c.Read(got)
		got = got[:n]
	}
	seenAs, data, _ := bytes.Cut(got, []byte("\n"))
	if err == nil && !bytes.Equal(data, sent) {
		err = fmt.Errorf("sent %d bytes and got %d that differ", size, len(data))
	}
	return string(seenAs), err
}

func send(network, address string, size int) error {
	c, err := net.Dial(network, address)
	if err == nil {
		_, err = c.Write(make([]byte, size))
	}
	return err
}

// ping waits one second, which is enough for an answer from this machine.
func ping(to netip.Addr) error {
	family, protocol, request, reply := unix.AF_INET6, unix.IPPROTO_ICMPV6, byte(128), byte(129)
	if to.Is4() {
		family, protocol, request, reply = unix.AF_INET, unix.IPPROTO_ICMP, 8, 0
	}
	fd, err := unix.Socket(family, unix.SOCK_DGRAM, protocol)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "ping")
	defer file.Close()
	c, err := net.FilePacketConn(file)
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.WriteTo([]byte{request, 0, 0, 0, 0, 0, 0, 7, 'h', 'i'}, &net.UDPAddr{IP: to.AsSlice()}); err != nil {
		return err
	}
	c.SetDeadline(time.Now().Add(time.Second))
	got := make([]byte, 100)
	n, _, err := c.ReadFrom(got)
	if os.IsTimeout(err) {
		return errors.New("silence")
	} else if err == nil && (got[0] != reply || string(got[6:n]) != "\x00\x07hi") {
		return fmt.Errorf("got % x", got[:n])
	}
	return err
}
