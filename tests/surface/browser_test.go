package surface

import (
	"bufio"
	"bytes"
	"encoding/json"
	"image"
	"image/png"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/redoubt-sandbox/redoubt/tests/internal/harness"
)

// A browser is one tab of headless Chromium, driven by its DevTools protocol on two pipes.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *os.File
	lines    *bufio.Reader
	session  string
	lastID   int

	// events has all that the tab has reported, by name.
	events map[string][]json.RawMessage
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	flags := []string{
		"--headless", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(), "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--hide-scrollbars", "--disable-lcd-text",
	}
	// It gets a network with no interface up, and a PID namespace that ends with it.
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID}
	if uid, gid := os.Geteuid(), os.Getegid(); uid == 0 {
		flags = append(flags, "--no-sandbox") // It does not start as root otherwise.
	} else {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	}
	cmd := exec.Command(harness.Tool(t, "chromium"), flags...)
	theirCommands, commands, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer theirCommands.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer theirReplies.Close()
	var log bytes.Buffer
	home := t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "TMPDIR=" + home}
	cmd.ExtraFiles, cmd.SysProcAttr, cmd.Stderr = []*os.File{theirCommands, theirReplies}, attributes, &log
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		commands.Close()
		replies.Close()
		if t.Failed() {
			t.Logf("the browser printed:\n%s", &log)
		}
	})

	b := &browser{t: t, commands: commands, replies: replies, lines: bufio.NewReader(replies), events: map[string][]json.RawMessage{}}
	tab := ask[struct{ TargetID string }](b, "Target.createTarget", object{"url": "about:blank"})
	b.session = ask[struct{ SessionID string }](b, "Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true}).SessionID
	for _, domain := range []string{"Page", "Network", "Runtime", "Log"} {
		b.do(domain+".enable", nil)
	}
	return b
}

func ask[Result any](b *browser, method string, params object) (result Result) {
	b.t.Helper()
	b.lastID++
	command, _ := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  object `json:"params,omitempty"`
	}{b.lastID, b.session, method, params})
	_, err := b.commands.Write(append(command, 0))
	_ = b.replies.SetReadDeadline(time.Now().Add(2 * harness.HangLimit))
	for err == nil {
		var line []byte
		var message struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}
		if line, err = b.lines.ReadBytes(0); err == nil {
			err = json.Unmarshal(line[:len(line)-1], &message)
		}
		if message.Error != nil {
			b.t.Fatalf("%s: %s", method, message.Error)
		} else if message.ID != b.lastID {
			b.events[message.Method] = append(b.events[message.Method], message.Params)
		} else if err = json.Unmarshal(message.Result, &result); err == nil {
			return result
		}
	}
	b.t.Fatalf("%s: %v", method, err)
	return result
}

func (b *browser) do(method string, params object) { ask[struct{}](b, method, params) }

func evaluate[Value any](b *browser, script string) Value {
	b.t.Helper()
	reply := ask[struct {
		Result           struct{ Value Value }
		ExceptionDetails json.RawMessage
	}](b, "Runtime.evaluate", object{"expression": script, "returnByValue": true})
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", script, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

func (b *browser) open(url string) {
	b.do("Page.navigate", object{"url": url})
	harness.Await(b.t, "the page", func() bool {
		return evaluate[bool](b, `location.protocol == "file:" && document.readyState == "complete"`)
	})
}

func (b *browser) resize(width, height int) {
	b.do("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

// A key is one of the keyboard's.
type key struct {
	name, text string
	code       int
}

var tab, enter, space = key{"Tab", "", 9}, key{"Enter", "\r", 13}, key{" ", " ", 32}

func (b *browser) press(k key) {
	b.do("Input.dispatchKeyEvent", object{"type": "keyDown", "key": k.name, "text": k.text, "windowsVirtualKeyCode": k.code})
	b.do("Input.dispatchKeyEvent", object{"type": "keyUp", "key": k.name, "windowsVirtualKeyCode": k.code})
}

// tabTo presses Tab until an element that matches a selector has the focus.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 500 {
		if b.press(tab); evaluate[bool](b, "document.activeElement.matches(`"+selector+"`)") {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
}

func (b *browser) screenshot() image.Image {
	picture, err := png.Decode(bytes.NewReader(ask[struct{ Data []byte }](b, "Page.captureScreenshot", nil).Data))
	if err != nil {
		b.t.Fatal(err)
	}
	return picture
}
