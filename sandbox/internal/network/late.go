package network

import (
	"fmt"
	"io"
	"os"

	"github.com/sirupsen/logrus"
)

// An engine may fill a new namespace between create and start, with no hook. By
// then the monitor has left the host's files, so `start` does the work. Such a
// namespace ends with its container and need not be given back, and the broker ends
// when the Sentry does.

// IsEmpty reports whether the namespace at path has only loopback.
func IsEmpty(path string) (empty bool) {
	namespace, err := os.Open(path)
	if err != nil {
		return false
	}
	defer namespace.Close()
	return inside(namespace, func() error {
		links, err := listLinks()
		empty = len(links) == 0
		return err
	}) == nil && empty
}

// AttachLate is Attach for a new namespace that was empty at create. If it has been
// filled, connect gets the parcel, and the broker's pid or 0.
func AttachLate(mode Mode, path string, connect func(parcel, broker int) error) error {
	namespace, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("network namespace: %w", err)
	}
	defer namespace.Close()
	a, err := Attach(Request{Mode: mode, Namespace: namespace, Fresh: true, Log: &logrus.Logger{Out: io.Discard}, late: true})
	if err != nil || a.Parcel == nil {
		return err
	}
	defer a.Close()
	if err := connect(int(a.Parcel.Fd()), a.brokerPID()); err != nil {
		return err
	}
	if a.broker != nil {
		a.broker.report.Close()
	}
	if a.resolver != nil {
		a.resolver.setting.Close()
	}
	a.broker, a.resolver, a.diverted = nil, nil, nil // so that Close leaves them
	return nil
}
