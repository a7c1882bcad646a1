package broker

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/audit"
	"github.com/redoubt-sandbox/redoubt/internal/confine"
	"github.com/redoubt-sandbox/redoubt/internal/filter"
	"github.com/redoubt-sandbox/redoubt/internal/procs"
)

// maxFlows bounds a sandbox's flows. Each takes a descriptor in the Sentry, which
// has the same limit on those as the broker, and can spare an eighth.
const maxFlows = 16384

// Serve is the whole life of a broker, which is process 1 of its own PID and mount
// namespaces. It confines the process, calls ready, and answers on control until
// the other end closes. With lowPorts it keeps the right to listen below port 1024.
func Serve(control int, policy Policy, reporter *audit.Reporter, lowPorts bool, ready func()) error {
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	s := newServer(policy, reporter, int64(min(limit.Cur/8, maxFlows)))
	if err := confineSelf(lowPorts); err != nil {
		return err
	}
	ready()
	return s.serve(control)
}

func confineSelf(lowPorts bool) error {
	if os.Getpid() != 1 {
		return errors.New("not started in namespaces of its own")
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make its mounts private: %w", err)
	}
	if err := confine.EmptyRoot(); err != nil {
		return err
	}
	var keep []uintptr
	if lowPorts {
		keep = append(keep, unix.CAP_NET_BIND_SERVICE)
	}
	if err := confine.Restrict(confine.Rights{Capabilities: keep, TCP: true}); err != nil {
		return err
	}
	procs.GrowSoon()
	return filter.Compile(HostCalls(), filter.Kill).Install()
}

// HostCalls is the broker's seccomp list.
func HostCalls() []filter.Rule {
	socket := func(family, kind, protocol int32, why string) filter.Rule {
		return filter.Rule{Syscall: unix.SYS_SOCKET, When: filter.When(filter.IsInt(0, family), filter.IsInt(1, kind|socketFlags), filter.IsInt(2, protocol)), Why: why}
	}
	option := func(call filter.Syscall, level, name int32, why string) filter.Rule {
		return filter.Rule{Syscall: call, When: filter.When(filter.IsInt(1, level), filter.IsInt(2, name)), Why: why}
	}
	return append([]filter.Rule{
		{Syscall: unix.SYS_RECVMSG, Why: "read from the Sentry, and receive a datagram"},
		{Syscall: unix.SYS_SENDMSG, Why: "write to the Sentry, and send a datagram"},
		{Syscall: unix.SYS_READ, Why: "read from a connection"},
		{Syscall: unix.SYS_WRITE, Why: "write to a connection"},
		{Syscall: unix.SYS_CLOSE, Why: "end a flow"},
		{Syscall: unix.SYS_CONNECT, Why: "dial what the policy allows"},
		{Syscall: unix.SYS_GETPEERNAME, Why: "see whether a dial has succeeded"},
		{Syscall: unix.SYS_SHUTDOWN, Why: "end one direction of a connection"},
		{Syscall: unix.SYS_BIND, Why: "publish a port"},
		{Syscall: unix.SYS_LISTEN, Why: "publish a TCP port"},
		{Syscall: unix.SYS_ACCEPT4, Why: "take a connection to a published port"},
		{Syscall: unix.SYS_GETSOCKNAME, Why: "see which address a connection came to"},
		{Syscall: unix.SYS_GETRANDOM, Why: "the keys of TLS, and the numbers of DNS questions"},
		{Syscall: unix.SYS_FCNTL, When: filter.When(filter.IsInt(1, unix.F_GETFL)), Why: "hand Go's poller a socket"},
		{
			Syscall: unix.SYS_SOCKETPAIR, When: filter.When(filter.IsInt(0, unix.AF_UNIX), filter.IsInt(1, unix.SOCK_SEQPACKET|socketFlags)),
			Why: "make a flow, which can be connected to nothing else",
		},
		socket(unix.AF_INET, unix.SOCK_STREAM, 0, "TCP"),
		socket(unix.AF_INET6, unix.SOCK_STREAM, 0, "TCP over IPv6"),
		socket(unix.AF_INET, unix.SOCK_DGRAM, 0, "UDP"),
		socket(unix.AF_INET6, unix.SOCK_DGRAM, 0, "UDP over IPv6"),
		socket(unix.AF_INET, unix.SOCK_DGRAM, unix.IPPROTO_ICMP, "ping"),
		socket(unix.AF_INET6, unix.SOCK_DGRAM, unix.IPPROTO_ICMPV6, "ping over IPv6"),
		option(unix.SYS_GETSOCKOPT, unix.SOL_SOCKET, unix.SO_ERROR, "learn why a dial failed"),
		option(unix.SYS_GETSOCKOPT, unix.SOL_SOCKET, unix.SO_PROTOCOL, "package unix asks, to decode an address"),
		option(unix.SYS_GETSOCKOPT, unix.SOL_SOCKET, unix.SO_TYPE, "and to send an empty datagram"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_TCP, unix.TCP_NODELAY, "add no delay to the guest's"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_SOCKET, unix.SO_LINGER, "pass on a reset"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_SOCKET, unix.SO_REUSEADDR, "publish a port that was in use a moment ago"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_IPV6, unix.IPV6_V6ONLY, "listen on the families that the guest does"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_IP, unix.IP_RECVERR, "hear that a UDP port is closed"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_IPV6, unix.IPV6_RECVERR, "and over IPv6"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_IP, unix.IP_PKTINFO, "see which address a datagram came to"),
		option(unix.SYS_SETSOCKOPT, unix.SOL_IPV6, unix.IPV6_RECVPKTINFO, "and over IPv6"),
		{Syscall: unix.SYS_OPENAT, Action: filter.Fail(unix.ENOENT), Why: "libc does without /sys"},
	}, filter.Runtime()...)
}
