package workspace

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// maxBinary bounds the files that a binary patch carries.
const maxBinary = 64 << 20

// writeBinaryPatch prints what follows a file's header in git's binary format: the names of
// both versions as objects, and the whole new one. It prints nothing if it cannot.
func writeBinaryPatch(out io.Writer, old, fresh version) bool {
	var names [2][sha1.Size]byte
	var contents []byte
	for i, v := range [...]version{old, fresh} {
		if v.size > maxBinary {
			return false
		}
		var err error
		if contents, err = v.contents(); err != nil {
			return false
		} else if v.mode != 0 {
			hash := sha1.New()
			fmt.Fprintf(hash, "blob %d\x00", len(contents))
			hash.Write(contents)
			hash.Sum(names[i][:0])
		}
	}
	var packed bytes.Buffer
	packer := zlib.NewWriter(&packed)
	_, _ = packer.Write(contents) // A buffer takes it all.
	_ = packer.Close()

	fmt.Fprintf(out, "index %x..%x\nGIT binary patch\nliteral %d\n", names[0], names[1], len(contents))
	const lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	var line []byte
	for chunk := range slices.Chunk(packed.Bytes(), len(lengths)) {
		line = appendBase85(append(line[:0], lengths[len(chunk)-1]), chunk)
		fmt.Fprintf(out, "%s\n", line)
	}
	fmt.Fprintln(out)
	return true
}

// appendBase85 uses git's alphabet, and pads the last group with zeros.
func appendBase85(text, data []byte) []byte {
	const alphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	for group := range slices.Chunk(data, 4) {
		var padded [4]byte
		copy(padded[:], group)
		value := binary.BigEndian.Uint32(padded[:])
		for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
			text = append(text, alphabet[value/unit%85])
		}
	}
	return text
}
