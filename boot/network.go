package boot

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/internal/fdpass"
	"github.com/redoubt-sandbox/redoubt/netstack"
	"github.com/redoubt-sandbox/redoubt/platform"
)

// An uplink reaches the Sentry as one descriptor, its parcel: a socket on which
// there wait a memfd with the description, and then each descriptor that it names.

// UplinkDescriptors lists the descriptors in u, in the order in which they travel.
func UplinkDescriptors(u *netstack.Uplink) (fds []*platform.HostFD) {
	for _, link := range u.Links {
		if link.PacketSocket != nil {
			fds = append(fds, &link.PacketSocket.FD)
		}
	}
	if u.Broker != nil {
		fds = append(fds, &u.Broker.FD)
	}
	return fds
}

// PackUplink returns a parcel that holds u, with copies of its descriptors.
func PackUplink(u netstack.Uplink) (*os.File, error) {
	memfd, err := unix.MemfdCreate("uplink", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	description := os.NewFile(uintptr(memfd), "uplink")
	defer description.Close()
	if err := gob.NewEncoder(description).Encode(u); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	err = fdpass.Send(pair[0], []byte{0}, memfd)
	for _, fd := range UplinkDescriptors(&u) {
		if err == nil {
			err = fdpass.Send(pair[0], []byte{0}, int(*fd))
		}
	}
	if err != nil {
		unix.Close(pair[1])
		return nil, err
	}
	return os.NewFile(uintptr(pair[1]), "uplink"), nil
}

// attachUplink opens a parcel and gives what it holds to a network that has not
// been used. It closes the parcel.
func attachUplink(n *netstack.Network, parcel int) error {
	defer unix.Close(parcel)
	u, err := unpackUplink(parcel)
	if err != nil {
		return fmt.Errorf("receive the network: %w", err)
	}
	return n.Attach(u)
}

// offerUplink is attachUplink, put off until the network is first used.
func offerUplink(n *netstack.Network, parcel int) {
	n.Offer(func() (netstack.Uplink, error) {
		defer unix.Close(parcel)
		return unpackUplink(parcel)
	})
}

func unpackUplink(parcel int) (u netstack.Uplink, err error) {
	next := func() (platform.HostFD, error) {
		var fd [1]int
		_, count, err := fdpass.Receive(parcel, make([]byte, 1), fd[:], unix.MSG_DONTWAIT)
		if err == nil && count == 0 {
			err = io.ErrUnexpectedEOF
		}
		return platform.HostFD(fd[0]), err
	}
	memfd, err := next()
	if err != nil {
		return u, err
	}
	defer unix.Close(int(memfd))
	var stat unix.Stat_t
	if err := unix.Fstat(int(memfd), &stat); err != nil {
		return u, err
	}
	description := make([]byte, stat.Size)
	if _, err := unix.Pread(int(memfd), description, 0); err != nil {
		return u, err
	}
	if err := gob.NewDecoder(bytes.NewReader(description)).Decode(&u); err != nil {
		return u, err
	}
	for _, fd := range UplinkDescriptors(&u) {
		if *fd, err = next(); err != nil {
			return u, err
		}
	}
	return u, nil
}
