package engines

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
)

// This file is just enough of gRPC and protocol buffers to call containerd as the
// kubelet does. The field numbers are those of runtime/v1/api.proto in k8s.io/cri-api.

// A message is an encoded protocol buffer. Fields are joined by concatenation.
type message []byte

const (
	varintField = 0
	bytesField  = 2
)

func number(field int, n int64) message {
	return binary.AppendUvarint(binary.AppendUvarint(nil, uint64(field<<3|varintField)), uint64(n))
}

// text encodes a string, or a repeated one.
func text(field int, values ...string) (m message) {
	for _, v := range values {
		m = append(binary.AppendUvarint(binary.AppendUvarint(m, uint64(field<<3|bytesField)), uint64(len(v))), v...)
	}
	return m
}

func nested(field int, fields ...message) message {
	return text(field, string(slices.Concat(fields...)))
}

// find follows a path of fields. An absent field is zero or empty.
func (m message) find(path ...int) (n uint64, inner message) {
	for len(m) > 0 {
		key, size := binary.Uvarint(m)
		m = m[size:]
		n, size = binary.Uvarint(m)
		m, inner = m[size:], nil
		if key&7 == bytesField {
			inner, m = m[:n], m[n:]
		}
		if int(key>>3) == path[0] && len(path) > 1 {
			return inner.find(path[1:]...)
		} else if int(key>>3) == path[0] {
			return n, inner
		}
	}
	return 0, nil
}

func (m message) number(path ...int) int {
	n, _ := m.find(path...)
	return int(n)
}

func (m message) text(path ...int) string {
	_, inner := m.find(path...)
	return string(inner)
}

func tryCRI(method string, fields ...message) (message, error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("unix", containerdSocket)
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()

	const headerSize = 5
	request := slices.Concat(fields...)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(request))), request...)
	client := http.Client{Transport: transport, Timeout: *patience}
	response, err := client.Post("http://localhost/runtime.v1."+method, "application/grpc", bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if frame, err = io.ReadAll(response.Body); err != nil || len(frame) < headerSize {
		return nil, fmt.Errorf("%s: %s%s (%v)", method, response.Header.Get("Grpc-Message"), response.Trailer.Get("Grpc-Message"), err)
	}
	return frame[headerSize:], nil
}

func callCRI(t *testing.T, method string, fields ...message) message {
	t.Helper()
	reply, err := tryCRI("RuntimeService/"+method, fields...)
	if err != nil {
		t.Fatal(err)
	}
	return reply
}
