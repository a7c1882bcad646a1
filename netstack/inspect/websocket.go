package inspect

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"
)

// The bits of a WebSocket frame's first byte, and of its second.
const (
	finalFrame, extensionBits, controlFrame, opcodeBits = 0x80, 0x70, 0x08, 0x0f
	maskedFrame                                         = 0x80
)

// passFrames masks a server's WebSocket messages. One that comes in a single frame
// leaves in one.
func passFrames(guest io.Writer, host *bufio.Reader, m mask) error {
	fragments := &fragmenter{to: guest}
	message := &masker{mask: m, to: fragments}
	for fragmented := false; ; {
		first, size, err := readFrameHeader(host)
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		payload, final, continues := newBody(host, size), first&finalFrame != 0, first&opcodeBits == 0
		switch {
		case first&controlFrame == 0 && continues != fragmented, first&controlFrame != 0 && !final:
			return ErrMalformed
		case final && !continues:
			if _, err = guest.Write(frameHeader(first, size)); err == nil {
				err = m.copy(guest, payload)
			}
		default:
			if fragmented = !final; !continues {
				fragments.opcode = first & opcodeBits
			}
			if _, err = io.Copy(message, payload); err == nil && final {
				if err = message.flush(); err == nil {
					_, err = guest.Write(frameHeader(finalFrame|fragments.opcode, 0))
				}
			}
		}
		if err != nil {
			return err
		}
	}
}

// readFrameHeader refuses a frame whose payload is scrambled or compressed.
func readFrameHeader(host io.Reader) (first byte, size length, err error) {
	var b [8]byte
	if _, err := io.ReadFull(host, b[:2]); err != nil {
		return 0, 0, err
	} else if b[0]&extensionBits != 0 || b[1]&maskedFrame != 0 {
		return 0, 0, ErrMalformed
	}
	switch first, size = b[0], length(b[1]); size {
	case 126:
		_, err = io.ReadFull(host, b[:2])
		size = length(binary.BigEndian.Uint16(b[:]))
	case 127:
		_, err = io.ReadFull(host, b[:])
		size = length(binary.BigEndian.Uint64(b[:]))
	}
	if err == nil && size < 0 {
		err = ErrMalformed
	}
	return first, size, unexpected(err)
}

func frameHeader(first byte, size length) []byte {
	switch {
	case size < 126:
		return []byte{first, byte(size)}
	case size <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(size))
	}
	return binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(size))
}

// A fragmenter makes one frame of each write, none of them final.
type fragmenter struct {
	to     io.Writer
	opcode byte // of the next frame: only a message's first has one
}

func (f *fragmenter) Write(data []byte) (int, error) {
	_, err := f.to.Write(append(frameHeader(f.opcode, length(len(data))), data...))
	if f.opcode = 0; err != nil {
		return 0, err
	}
	return len(data), nil
}
