package netstack

import (
	"reflect"

	"gvisor.dev/gvisor/pkg/tcpip"
	"gvisor.dev/gvisor/pkg/tcpip/transport/tcp"
)

// sendState is what a TCP endpoint knows and has no method to tell. It is zero
// until there is a connection.
type sendState struct {
	unacknowledged int // bytes, sent or not
	segmentSize    int
	outstanding    int // segments
}

// sendStateOf reads the library's private fields, under the lock that guards them. A
// version that moves them makes this return zeros, and fails a test.
func sendStateOf(endpoint tcpip.Endpoint) sendState {
	ep := endpoint.(*tcp.Endpoint)
	ep.LockUser()
	defer ep.UnlockUser()
	read := func(path ...string) int {
		v := reflect.ValueOf(ep)
		for _, name := range path {
			if v = reflect.Indirect(v); v.Kind() != reflect.Struct {
				return 0
			}
			v = v.FieldByName(name)
		}
		if !v.CanInt() {
			return 0
		}
		return int(v.Int())
	}
	return sendState{read("sndQueueInfo", "SndBufUsed"), read("snd", "MaxPayloadSize"), read("snd", "Outstanding")}
}
