package platform

import (
	"golang.org/x/sys/unix"
)

// HardwareCapabilities returns the values of AT_HWCAP and AT_HWCAP2.
func HardwareCapabilities() (hwcap, hwcap2 uint64) {
	const atHWCAP, atHWCAP2 = 16, 26
	auxv, _ := unix.Auxv()
	for _, entry := range auxv {
		switch entry[0] {
		case atHWCAP:
			hwcap = uint64(entry[1])
		case atHWCAP2:
			hwcap2 = uint64(entry[1])
		}
	}
	return hwcap, hwcap2
}
