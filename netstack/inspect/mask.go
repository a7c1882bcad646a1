package inspect

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// A mask has the spellings of secrets that are kept from the guest, the longest first.
// None has a control character.
type mask [][]byte

// newMask covers the ways in which a server might quote a value without meaning to hide it.
func newMask(secrets []Secret) (m mask) {
	var spellings []string
	for _, secret := range secrets {
		value := string(secret.Value)
		quoted, _ := json.Marshal(value) // Any string can be.
		lightlyQuoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value)
		spellings = append(spellings, value, string(quoted[1:len(quoted)-1]), lightlyQuoted, strings.ReplaceAll(lightlyQuoted, "/", `\/`),
			html.EscapeString(value), strings.NewReplacer("&#34;", "&quot;", "&#39;", "&#x27;").Replace(html.EscapeString(value)),
			hex.EncodeToString([]byte(value)), strings.ToUpper(hex.EncodeToString([]byte(value))))
		// Encoders of URLs differ on a space, and on whether they leave a slash.
		inURL := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		spellings = append(spellings, url.QueryEscape(value), url.PathEscape(value), inURL, strings.ReplaceAll(inURL, "%2F", "/"))
		// In base64 a value has three spellings, by its place in the whole. The letters
		// at either end depend on its neighbours too.
		for shift := range 3 {
			shifted := append(make([]byte, shift), value...)
			for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
				spellings = append(spellings, encoding.EncodeToString(shifted)[(shift*8+5)/6:len(shifted)*8/6])
			}
		}
	}
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	for _, spelling := range slices.Compact(spellings) {
		m = append(m, []byte(spelling))
	}
	return m
}

// apply overwrites secrets with asterisks, so that no length changes.
func (m mask) apply(data []byte) []byte {
	for _, spelling := range m {
		for rest := data; ; {
			at := bytes.Index(rest, spelling)
			if at < 0 {
				break
			}
			for i := range spelling {
				rest[at+i] = '*'
			}
			rest = rest[at+len(spelling):]
		}
	}
	return data
}

// A masker applies a mask to a stream.
//
// It holds back what might be the start of a secret, which is the end of any line that is
// not complete. If it held back only true starts, a guest that can have text echoed
// could guess a value byte by byte from the delays.
type masker struct {
	mask mask
	to   io.Writer
	held []byte
}

func (m *masker) Write(data []byte) (int, error) {
	m.held = m.mask.apply(append(m.held, data...))
	safe := len(m.held)
	for len(m.mask) > 0 && safe > 0 && len(m.held)-safe < len(m.mask[0])-1 && !isControl(m.held[safe-1]) {
		safe--
	}
	if err := m.release(safe); err != nil {
		return 0, err
	}
	return len(data), nil
}

// flush is for the end of a message.
func (m *masker) flush() error { return m.release(len(m.held)) }

func (m *masker) release(n int) (err error) {
	if n > 0 {
		_, err = m.to.Write(m.held[:n])
		m.held = m.held[:copy(m.held, m.held[n:])]
	}
	return err
}

// copy masks all of a message.
func (m mask) copy(to io.Writer, from io.Reader) error {
	masker := &masker{mask: m, to: to}
	if _, err := io.Copy(masker, from); err != nil {
		return err
	}
	return masker.flush()
}
