version: "2"
linters:
  default: standard
  enable: [misspell, unconvert, nolintlint]
  settings:
    errcheck:
      # Nothing can be done about a failed close of something only read or thrown away, or a failed message.
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - (*os.File).Close
        - (net.Conn).Close
        - (net.Listener).Close
        - (*github.com/redoubt-sandbox/redoubt/sandbox.Sandbox).Close
        - (*io.PipeWriter).Close
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
