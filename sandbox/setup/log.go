package setup

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/redoubt-sandbox/redoubt/internal/escape"
	"github.com/redoubt-sandbox/redoubt/sandbox/internal/logs"
)

func checkLogFormat(flag, format string) error {
	if format != "" && format != "text" && !isJSON(format) {
		return fmt.Errorf("%s is %q; use text or json", flag, format)
	}
	return nil
}

func isJSON(format string) bool { return format == "json" || format == "json-k8s" }

// SandboxLog returns the path of a sandbox's log, and whether it takes JSON.
func (f *Flags) SandboxLog() (path string, asJSON bool) {
	if path = cmp.Or(f.DebugLog, f.PanicLog, f.UserLog); path == "" {
		return f.Log, isJSON(f.LogFormat)
	}
	return path, f.DebugLog != "" && isJSON(f.DebugLogFormat)
}

// OpenLog opens the log of a sandbox.
func (f *Flags) OpenLog(id string) (*logs.Log, error) {
	path, asJSON := f.SandboxLog()
	if path == f.Log {
		log, err := logs.Open(path, asJSON)
		if err != nil {
			return nil, fmt.Errorf("log: %w", err)
		}
		return log, nil
	}
	var err error
	if strings.HasSuffix(path, "/") {
		path += "redoubt.log.%TIMESTAMP%.%COMMAND%.txt"
	}
	if strings.Contains(path, "%") {
		path = strings.NewReplacer("%TIMESTAMP%", time.Now().Format("20060102-150405.000000"), "%COMMAND%", f.Command, "%ID%", id).Replace(path)
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	var log *logs.Log
	if err == nil {
		log, err = logs.Open(path, asJSON)
	}
	if err != nil {
		return nil, fmt.Errorf("debug log: %w", err)
	}
	return log, nil
}

// Record adds an entry to the engine's log, and reports whether there is one.
func (f *Flags) Record(level, text string) bool {
	if f.Log == "" {
		return false
	}
	log, err := logs.Open(f.Log, isJSON(f.LogFormat))
	if err != nil {
		return false
	}
	defer log.Close()
	log.Print(level, text)
	return true
}

// Warn says something that stops nothing, in the engine's log or else on standard error.
func (f *Flags) Warn(text string) {
	if !f.Record("warning", text) {
		fmt.Fprintln(os.Stderr, "redoubt:", text)
	}
}

// Report says why a command failed, on standard error and in the engine's log.
func (f *Flags) Report(err error) {
	text := escape.Line(strings.ReplaceAll(err.Error(), "\n", "; "))
	f.Record("error", text)
	fmt.Fprintln(os.Stderr, "redoubt:", text)
}
