// Package sandbox runs untrusted Linux programs on Redoubt's kernel. The commands
// `redoubt do`, `diff`, `apply` and `discard` are built on it.
//
// A sandbox is made of more copies of the calling program, so main must start by calling
// [Init]. Those copies run the program's package initialisers too. A sandbox dies if its
// caller does.
//
// [Start] makes a [Sandbox] from a [Config], whose [Policy] says what it may reach. It then
// runs any number of commands, one after another or side by side, much as package os/exec
// does. They share its files, processes and loopback network:
//
//	box, err := sandbox.Start(ctx, sandbox.Config{Workspace: "fix"})
//	if err != nil {
//		return err
//	}
//	defer box.Close()
//	out, err := box.Command(ctx, "make", "test").CombinedOutput()
//
// Its writes are thrown away, unless a [Workspace] keeps them for review. All that comes out
// of a sandbox is the guest's to choose: escape it before it goes to a terminal.
//
// [Runtime.Do], [Runtime.DoWith] and [Runtime.Run] instead treat one guest as a shell treats a
// command. It gets the caller's standard streams and terminal, and the signals that the
// caller receives, so a program makes one such call at a time.
//
// Later versions may add fields to any struct, so name the fields that you set.
package sandbox
